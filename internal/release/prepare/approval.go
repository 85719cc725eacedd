package prepare

import (
	"context"
	"encoding/json"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// Plan is Draft that also names the plan. Any process gets the same digest for the same plan, since the objects
// enter it from a second render, with the same answers to lookup, but with the clock stopped and nothing random.
func (d *Drafter) Plan(ctx context.Context, chart *resolve.Chart) (*Draft, records.Digest, error) {
	answers := lookupAnswers{}
	next, err := d.draft(ctx, chart, answers.remembering(d.lookup))
	if err != nil {
		return nil, "", err
	}
	intent, operation := d.Intent, next.Operation
	settings, _ := json.Marshal([]any{ // They are plain values.
		operation.Verb, operation.Options, operation.SkipHooks, intent.Release, intent.Remote, intent.Target,
		intent.PolicyFor(operation.Verb).CRDs, intent.CRDsInUse, intent.CreateNamespace, namedAccount(intent.Account), d.Host(),
	})
	parts := []string{
		string(d.History.Head().UID), string(intent.Approval.Used), string(chart.Content), chart.Commit,
		string(d.Charts.Inputs.Digests.Values), string(next.Record.Config), string(settings),
	}
	request, found := next.request, answers.digests()
	request.Repeatable, request.OutputOnly = true, true
	steady, err := d.Render(ctx, chart, request)
	if err != nil {
		// A chart may refuse the stand-ins for random values.
		// Its inputs alone then name the plan, and those include what it looked up.
		if fault.ReasonOf(err) == render.ReasonLimitExceeded || !fault.IsPermanent(err) {
			return nil, "", err
		}
		return next, records.DigestOf(append(parts, found...)...), nil
	}
	parts = append(parts, steady.Manifest)
	for _, hook := range steady.Hooks {
		parts = append(parts, hook.Manifest)
	}
	return next, records.DigestOf(parts...), nil
}

// namedAccount leaves out the account that a controller gives a declaration which names none, since a command gives none.
func namedAccount(account cluster.Account) string {
	if account.Name == "default" {
		return ""
	}
	return account.Name
}

// Host returns the address of the release's cluster, or "" if that holds the declaration too.
func (r *Renderer) Host() string {
	if r.Remote == nil {
		return ""
	}
	return r.Remote.Host
}
