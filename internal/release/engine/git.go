package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/gitchart"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release/records"
)

// gitDigest is stored in users' records, so a new field of GitSource must be left out of its JSON when empty.
func gitDigest(git v1alpha1.GitSource) records.Digest {
	git.WebhookSecretRef, git.Dependencies = nil, v1alpha1.GitDependencies{Skip: git.Dependencies.Skip}
	encoded, _ := json.Marshal(git) // It holds only plain values.
	return records.DigestOf("git", string(encoded))
}

func commitOf(entry records.Entry) string {
	if entry.Operation == nil {
		return ""
	}
	return entry.Operation.Chart.Commit
}

// commitQuery says how to choose a commit.
type commitQuery struct {
	// keep is used if it can still be fetched.
	keep string
	// An answer from the server must have been asked for after since. One from
	// after pushedSince will do if it gives the commit that a webhook announced.
	since, pushedSince time.Time
	pushed             string
	// To move away from current, the answer must have been asked for after
	// currentSeen. It is then later than the answer that any replica acted on.
	current     string
	currentSeen time.Time
	// known has been built already. It may lack its archive.
	known *chart
}

func (p *pass) commitQuery(maxAge time.Duration) commitQuery {
	query, head := commitQuery{since: time.Now().Add(-maxAge)}, p.history.Head()
	if doubted := p.memory.poll.doubted; doubted.After(query.since) {
		query.since = doubted
	}
	if commitOf(head) != "" {
		query.currentSeen = p.memory.poll.headSeen
	}
	// A rollback is at an older commit than the one that was last resolved.
	if head.Stamped() && !head.Stamp.IsRollback() {
		query.current = commitOf(head)
	}
	return query
}

func (p *pass) pollQuery(maxAge time.Duration) commitQuery {
	query, head, last := p.commitQuery(maxAge), p.history.Head(), p.lastPoll()
	if p.asksForRefresh() {
		query.since, query.pushedSince, query.pushed = time.Now(), time.Now().Add(-floatingMaxAge), source.PushedCommit(p.intent.Refresh)
	}
	switch {
	case p.mayBeMended(), last.found != nil && last.found.broken != nil && !fault.IsPermanent(last.found.broken):
		// A dependency or a limit may have been to blame.
	case last.found != nil:
		query.known = last.found
	case last.commit != "":
		query.known = &chart{Chart: records.Chart{Commit: last.commit}, content: head.Stamp.Tried().Chart}
	case query.current != "":
		query.known = &chart{Chart: records.Chart{Commit: query.current}, content: head.Stamp.Inputs.Chart}
	}
	return query
}

// commitToDeploy builds the declared folder. Only a poll or a new reference moves a branch or tag.
func (p *pass) commitToDeploy(ctx context.Context) (*chart, error) {
	query := p.commitQuery(floatingMaxAge)
	if p.inputs.chart.Floating() {
		query.keep = commitInUse(p.history, p.inputs.digests)
	}
	if p.intent.Refresh != "" && p.refreshToken() != p.headRefresh() {
		query.since = time.Now()
	}
	found, err := p.fetchIn(ctx, &p.memory.download, p.inputs.chart, p.fromGit(p.inputs.chart, query))
	if err != nil {
		return nil, err
	}
	if found.broken != nil {
		return nil, found.broken
	}
	return found, p.stayFailed(ctx, found)
}

// stayFailed notes a new reference that gives what has just failed, so that an unrelated
// commit costs no revision there either. It returns records.ErrStale if it did.
func (p *pass) stayFailed(ctx context.Context, found *chart) error {
	head, want := p.history.Head(), p.inputs.digests
	if !head.Stamped() || !p.facts().owned() || p.intent.AsksForRetry(head.Stamp) || head.Status != records.Failed && !head.Stamp.IsRollback() {
		return nil
	}
	stamp := *head.Stamp
	if want.Chart = found.content; head.Status == records.Uninstalled || stamp.Tried().Source == want.Source || !sameContent(stamp.Tried(), want) {
		return nil
	}
	if stamp.IsRollback() {
		stamp.Failed = want
	} else {
		stamp.Inputs, head = want, p.confirmedAt(head, found)
	}
	if head.Stamp = &stamp; p.readOnly {
		p.history = p.history.With(head)
		return errDecideAgain
	}
	return cmp.Or(p.wrote(p.store.Save(ctx, head)), records.ErrStale)
}

func (p *pass) headRefresh() records.Digest {
	if operation := p.history.Head().Operation; operation != nil {
		return operation.Refresh
	}
	return ""
}

// commitInUse returns the commit that the declared branch or tag has been resolved to, or "".
func commitInUse(history records.History, want records.Inputs) string {
	for _, entry := range slices.Backward(history) {
		switch stamp := entry.Stamp; {
		case entry.Status == records.Uninstalled:
			return ""
		case !entry.Stamped():
		case stamp.Failed.Source == want.Source && stamp.Failed.Values == want.Values:
			// A retry is for the commit that failed, not for the one rolled back to.
		case stamp.Inputs.Source != want.Source:
			return ""
		default:
			return commitOf(entry)
		}
	}
	return ""
}

func (p *pass) fromGit(ref source.Ref, query commitQuery) getChart {
	engine, resolved := p.Engine, resolvedIn(p.history)
	return func(ctx context.Context, credentials source.Credentials) (*chart, error) {
		git := gitAccess{engine, ref, credentials, resolved}
		if query.keep != "" {
			if tree, err := engine.Fetcher.Checkout(ctx, ref, credentials, query.keep); err == nil {
				return git.build(ctx, query.keep, tree)
			} else if reason := fault.ReasonOf(err); reason != source.ReasonChartNotFound && reason != source.ReasonSourceTooLarge {
				return nil, err
			}
		}
		commit, err := git.resolve(ctx, query)
		if err != nil {
			return nil, err
		}
		if query.known != nil && query.known.Commit == commit {
			return query.known, nil
		}
		tree, err := engine.Fetcher.Checkout(ctx, ref, credentials, commit)
		if fault.IsPermanent(err) || fault.ReasonOf(err) == source.ReasonSourceTooLarge {
			return brokenAt(commit, err), nil
		} else if err != nil {
			return nil, err
		}
		return git.build(ctx, commit, tree)
	}
}

type gitAccess struct {
	*Engine
	ref         source.Ref
	credentials source.Credentials
	// resolved holds, by commit, the versions that unlocked dependencies must keep.
	resolved map[string]string
}

// resolvedIn returns what the unlocked dependencies of each commit were last resolved to. Only another commit moves them.
func resolvedIn(history records.History) map[string]string {
	resolved := map[string]string{}
	for _, entry := range history {
		if entry.Operation != nil && entry.Operation.Resolved != "" {
			resolved[commitOf(entry)] = entry.Operation.Resolved
		}
	}
	return resolved
}

func (g gitAccess) resolve(ctx context.Context, query commitQuery) (commit string, err error) {
	if query.pushed != "" {
		commit, err = g.Fetcher.ResolveSince(ctx, g.ref, g.credentials, query.pushedSince)
	}
	if query.pushed == "" || commit != query.pushed {
		commit, err = g.Fetcher.ResolveSince(ctx, g.ref, g.credentials, query.since)
	}
	if err == nil && !query.currentSeen.IsZero() && commit != query.current {
		return g.Fetcher.ResolveSince(ctx, g.ref, g.credentials, query.currentSeen)
	}
	return commit, err
}

// build returns a broken chart if the commit is at fault, and an error if a server or the renderer was.
func (g gitAccess) build(ctx context.Context, commit string, tree *source.Tree) (*chart, error) {
	packed, err := gitchart.Builder{Fetcher: g.Fetcher, Renderer: g.Renderer}.Build(ctx, tree, *g.ref.Git, g.credentials, g.resolved[commit])
	if err == nil {
		var built *chart
		if built, err = g.inspect(ctx, packed.Archive, commit); err == nil {
			built.resolved = packed.Resolved
			return built, nil
		}
	}
	if reason := fault.ReasonOf(err); reason == source.ReasonSourceUnavailable || reason == render.ReasonInterrupted {
		return nil, err
	}
	return brokenAt(commit, err), nil
}

func brokenAt(commit string, err error) *chart {
	err = fmt.Errorf("commit %.12s: %w", commit, err)
	return &chart{Chart: records.Chart{Commit: commit}, content: records.DigestOf("broken", err.Error()), broken: err}
}
