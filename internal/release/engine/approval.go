package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// planLifetime is how long a plan that waits is not rendered again. An approval always has it rendered.
const planLifetime = 10 * time.Minute

// awaitedPlan remembers a plan that was not approved, so that being woken does not repeat the work.
type awaitedPlan struct {
	circumstances, digest records.Digest
	until                 time.Time
}

// approvedDraft returns the next revision if its plan is approved. Otherwise it checks it, and pauses.
func (p *pass) approvedDraft(ctx context.Context, chart *chart, why string) (*draft, error) {
	last, head := &p.memory.awaited, p.history.Head()
	circumstances := records.DigestOf(fmt.Sprint(p.intent.Identity, p.intent.Approval, p.intent.Options, p.inputs.digests, head.UID, head.Status),
		p.intent.Retry, string(chart.content), chart.Commit, p.remoteHost())
	if last.circumstances != circumstances || time.Now().After(last.until) {
		next, digest, err := p.draftWithDigest(ctx, chart)
		if err != nil {
			return nil, err
		}
		if p.intent.Approval.Allows(digest) {
			next.operation.Approval = digest
			return next, nil
		}
		if _, err := p.checkWithoutWriting(ctx, next); err != nil {
			return nil, err
		}
		if last.digest != digest && !p.intent.InFile() {
			p.announce(release.ReasonAwaitingApproval, "plan %s awaits approval: %s to chart %s %s", digest, next.operation.Verb, chart.Name, chart.Version)
		}
		*last = awaitedPlan{circumstances, digest, time.Now().Add(planLifetime)}
	}
	remedy := fmt.Sprintf("see it with: pawl diff %s, and run it with: pawl approve %[1]s %s", p.intent.Arguments(), last.digest)
	if p.intent.InFile() {
		arguments := "-f FILE"
		if p.intent.AsksForRetry(p.history.LastStamp()) { // The request ends with this process.
			arguments = strings.Join(append([]string{"-f FILE --retry"}, p.intent.SkipHooks...), " --skip-hook ")
		}
		remedy = fmt.Sprintf("see it with: pawl diff %s, and run it with: pawl apply %[1]s --approve %s", arguments, last.digest)
	}
	return nil, paused(release.Progressing, release.ReasonAwaitingApproval, soonest(until(last.until), p.intent.Interval), "plan %s awaits approval, because %s; %s", last.digest, why, remedy)
}

// checkWithoutWriting is clearTheWay for a revision that may not run yet.
func (p *pass) checkWithoutWriting(ctx context.Context, next *draft) (*crdSet, error) {
	defer func(was bool) { p.readOnly = was }(p.readOnly)
	p.readOnly = true
	crds, err := p.readCRDs(ctx, next.rendered.CRDs)
	if err == nil {
		err = p.check(ctx, next.plan, crds, next.operation)
	}
	if err == nil {
		_, err = p.missingNamespace(ctx)
	}
	if err == nil {
		err = p.checkNotRunning(ctx, next)
	}
	return crds, err
}

// draftWithDigest also names the plan. Any process gets the same digest for the same plan, since the objects
// enter it from a second render, with the same answers to lookup, but with the clock stopped and nothing random.
func (p *pass) draftWithDigest(ctx context.Context, chart *chart) (*draft, records.Digest, error) {
	answers := lookupAnswers{}
	next, err := p.newDraft(ctx, chart, answers.remembering(p.lookup))
	if err != nil {
		return nil, "", err
	}
	intent, operation := p.intent, next.operation
	settings, _ := json.Marshal([]any{ // They are plain values.
		operation.Verb, operation.Options, operation.SkipHooks, intent.Release, intent.Remote, intent.Target, intent.CRDs, intent.CRDsInUse, intent.CreateNamespace,
		namedAccount(intent.Account), p.remoteHost(),
	})
	parts := []string{
		string(p.history.Head().UID), string(intent.Approval.Used), string(chart.content), chart.Commit,
		string(p.inputs.digests.Values), string(next.plan.record.Config), string(settings),
	}
	request, found := next.request, answers.digests()
	request.Repeatable = true
	steady, err := p.render(ctx, chart, request)
	if err != nil {
		// A chart may refuse the stand-ins for random values. Its inputs alone then name the plan, and those include what it looked up.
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

func (p *pass) remoteHost() string {
	if p.memory.remote == nil {
		return ""
	}
	return p.memory.remote.Host
}

// useApproval comes after the claim is confirmed, since a withdrawn claim must leave its approval good.
func (o *operation) useApproval(ctx context.Context) error {
	plan := o.journal.Approval
	if plan == "" || plan == o.intent.Approval.Used || o.journal.Step == records.Claimed {
		return nil
	}
	if err := o.declaration.UseApproval(ctx, plan); err != nil {
		return err
	}
	o.intent.Approval.Used = plan
	return nil
}
