package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const refreshRetryDelay = 30 * time.Second

// poll tracks the search for a newer version or commit.
type poll struct {
	// last starts as the time when this process first saw the release, so a restart moves no version.
	last time.Time
	// refresh is the digest of the last refresh token that was served.
	refresh records.Digest
	// failedRefresh is a token that a poll could not serve. It is tried again at retryAt.
	failedRefresh records.Digest
	retryAt       time.Time
	// result holds only for one head and source. Another replica may have seen a later version since.
	result pollResult
	// withdrawn is a version in use that the repository no longer has.
	withdrawn string
	download  *download
	// head is the headKey that this process has known of since headSeen.
	head     string
	headSeen time.Time
	// doubted is when a dependency was first seen at the commit doubtedFor. Earlier answers may not know of that one.
	doubted    time.Time
	doubtedFor string
}

type pollResult struct {
	head   string
	source records.Digest
	// found is nil if the head was tried with the same chart.
	found *chart
	// commit needs no second look.
	commit string
	// attempt is the attemptKey of the poll.
	attempt records.Digest
}

// attemptKey changes when a person does something that may mend a broken commit's build.
func (p *pass) attemptKey() records.Digest {
	return records.DigestOf(fmt.Sprint(p.intent.Generation), p.inputs.credentialsVersion, p.intent.Retry, p.intent.Refresh)
}

func (p *pass) mayBeMended() bool {
	last := p.lastPoll()
	return last.found != nil && last.found.broken != nil && last.attempt != p.attemptKey()
}

// headKey changes whenever any replica moves the release to another chart or commit.
func (p *pass) headKey() string {
	head := p.history.Head()
	return string(head.UID) + " " + commitOf(head)
}

func (p *pass) refreshToken() records.Digest {
	if p.intent.Refresh == "" {
		return ""
	}
	return records.DigestOf(p.intent.Refresh)
}

func (p *pass) asksForRefresh() bool {
	return p.intent.Refresh != "" && p.refreshToken() != p.memory.poll.refresh
}

// untilPoll is zero if the version cannot float, and negative if a poll is due.
func (p *pass) untilPoll() time.Duration {
	if !p.inputs.chart.Floating() || p.intent.KeepVersions != "" {
		return 0
	}
	last := &p.memory.poll
	if last.last.IsZero() {
		last.last, last.refresh = time.Now(), p.headRefresh()
	}
	if key := p.headKey(); last.head != key {
		last.head, last.headSeen = key, time.Now()
	}
	left := time.Until(last.last.Add(p.intent.Interval))
	switch retry := time.Until(last.retryAt); {
	case retry > 0 && last.failedRefresh == p.refreshToken():
		return retry
	case !p.asksForRefresh() && !p.mayBeMended() && (p.intent.Interval == 0 || left > 0):
		return min(max(left, 0), p.intent.Interval)
	case p.inputs.chart.Git != nil && !p.canPoll():
		// No revision has this source yet, perhaps for a bad commit. Its fix must not wait for the backoff.
		last.last, last.refresh, p.memory.setback.until = time.Now(), p.refreshToken(), time.Time{}
		return p.intent.Interval
	}
	return -1
}

func (p *pass) canPoll() bool {
	head := p.history.Head()
	return head.Stamped() && head.Stamp.Tried().Source == p.inputs.digests.Source
}

func (p *pass) lastPoll() pollResult {
	if result := p.memory.poll.result; result.head == p.headKey() && result.source == p.inputs.digests.Source {
		return result
	}
	return pollResult{}
}

func (p *pass) polledChart() *chart { return p.lastPoll().found }

// pollWhileRunning lets a new commit cut short the wait for an operation that may never get healthy, and a new version one that has no limit.
func (p *pass) pollWhileRunning(ctx context.Context) error {
	if p.inputs.chart.Git == nil && !p.history.Head().Operation.Options.WaitWithoutLimit {
		return nil
	}
	if p.memory.command != nil || p.inputs.err != nil || p.intent.Suspend || p.intent.Deleting() || !p.canPoll() || !p.facts().pollDue {
		return nil //nolint:nilerr // Unreadable inputs are reported elsewhere, and stop no running operation.
	}
	return p.pollChart(ctx)
}

// pollChart resolves the range, branch or tag again. The release is as declared whether or not that works.
func (p *pass) pollChart(ctx context.Context) error {
	head, last := p.history.Head(), &p.memory.poll
	found, err := p.fetchIn(ctx, &last.download, p.inputs.chart, p.newest())
	if _, slow := errors.AsType[*pause](err); slow {
		p.pollInFlight = true
		return nil
	}
	if err != nil && p.memory.command != nil {
		return err // A command has no later poll.
	}
	if last.last = time.Now(); err != nil {
		if p.asksForRefresh() || p.mayBeMended() {
			last.failedRefresh, last.retryAt = p.refreshToken(), time.Now().Add(soonest(p.intent.Interval, refreshRetryDelay))
		}
		p.warn(release.EventPollFailed, "cannot look for a newer chart: %s", err)
		return nil
	}
	last.refresh = p.refreshToken()
	result := pollResult{source: p.inputs.digests.Source, commit: found.Commit, attempt: p.attemptKey()}
	if found.content != head.Stamp.Tried().Chart {
		result.found = found
	} else if err := p.notePoll(ctx, found); err != nil {
		last.last = time.Now().Add(-p.intent.Interval) // Whoever wrote first may have seen more.
		return err
	}
	result.head = p.headKey()
	last.result, last.withdrawn = result, ""
	return nil
}

func (p *pass) newest() getChart {
	maxAge := p.intent.Interval / 2
	if p.inputs.chart.Git != nil {
		return p.fromGit(p.inputs.chart, p.pollQuery(maxAge))
	}
	if p.asksForRefresh() {
		maxAge = 0
	}
	// An index from before the head was made could lead back to an older version.
	return p.fromArchive(p.inputs.chart, max(0, min(maxAge, time.Since(p.history.Head().Created)-time.Second)))
}

// notePoll records on a deployed head that a later commit gives its chart, and that a refresh token has been served.
func (p *pass) notePoll(ctx context.Context, found *chart) error {
	head := p.history.Head()
	if head.Status != records.Deployed || head.Stamp.IsRollback() || head.Operation == nil ||
		commitOf(head) == found.Commit && head.Operation.Refresh == p.memory.poll.refresh {
		return nil
	}
	if p.readOnly {
		return p.wrote(p.confirmedAt(head, found), nil)
	}
	return p.wrote(p.store.Save(ctx, p.confirmedAt(head, found)))
}

// confirmedAt returns entry with the commit of an equal chart, and with the last refresh token that was served.
func (p *pass) confirmedAt(entry records.Entry, equal *chart) records.Entry {
	if entry.Operation != nil {
		entry.Operation = entry.Operation.Clone()
		entry.Operation.Chart.Commit, entry.Operation.Refresh = equal.Commit, p.memory.poll.refresh
		entry.Operation.Resolved = cmp.Or(equal.resolved, entry.Operation.Resolved)
	}
	return entry
}
