package resolve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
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
	// otherSeen is when a dependency was first seen at otherCommit. Earlier answers may not know of that one.
	otherSeen   time.Time
	otherCommit string
	// restarts counts the intervals that passed while no revision had the declared source.
	restarts int
}

type pollResult struct {
	head   string
	source records.Digest
	// found is nil if the head was tried with the same chart. It lacks a large archive.
	found *Chart
	// commit needs no second look.
	commit string
	// attempt is the attemptKey of the poll.
	attempt records.Digest
}

// attemptKey changes when a person does something that may mend a broken commit's build.
func (c *Charts) attemptKey() records.Digest {
	return records.DigestOf(fmt.Sprint(c.Intent.Generation), c.Inputs.AccessVersion, c.Intent.Retry, c.Intent.Refresh)
}

func (c *Charts) mayBeMended() bool {
	last := c.lastPoll()
	return last.found != nil && last.found.broken != nil && last.attempt != c.attemptKey()
}

// headKey changes whenever any replica moves the release to another chart or commit.
func (c *Charts) headKey() string {
	head := c.History.Head()
	return string(head.UID) + " " + head.Commit()
}

func (c *Charts) asksForRefresh() bool {
	return c.Intent.Refresh != "" && c.Intent.RefreshToken() != c.Memory.poll.refresh
}

// Restarts changes when a failure to get the chart is to be tried again at once, since a commit may have mended it.
func (m *Memory) Restarts() int { return m.poll.restarts }

// PollIsDue reports whether it is time to look for a newer chart.
func (c *Charts) PollIsDue() bool { return c.UntilPoll() < 0 && !c.polling }

// UntilPoll is zero if the version cannot float, and negative if a poll is due.
func (c *Charts) UntilPoll() time.Duration {
	if !c.Inputs.chart.Floating() || c.Intent.KeepVersions != "" {
		return 0
	}
	last, head := &c.Memory.poll, c.History.Head()
	if last.last.IsZero() && c.ForCommand {
		last.last = time.Unix(0, 0)
	} else if last.last.IsZero() {
		last.last, last.refresh = c.Now(), c.headRefresh()
	}
	if key := c.headKey(); last.head != key {
		last.head, last.headSeen = key, c.Now()
	}
	left := last.last.Add(c.Intent.Interval).Sub(c.Now())
	switch retry := last.retryAt.Sub(c.Now()); {
	case retry > 0 && last.failedRefresh == c.Intent.RefreshToken():
		return retry
	case !c.asksForRefresh() && !c.mayBeMended() && (c.Intent.Interval == 0 || left > 0):
		return min(max(left, 0), c.Intent.Interval)
	case c.Inputs.chart.Git != nil && (!head.Stamped() || head.Stamp.Tried().Source != c.Inputs.Digests.Source):
		// No revision has this source yet, perhaps for a bad commit. Its fix must not wait for the backoff.
		last.last, last.refresh = c.Now(), c.Intent.RefreshToken()
		last.restarts++
		return c.Intent.Interval
	}
	return -1
}

func (c *Charts) lastPoll() pollResult {
	if result := c.Memory.poll.result; result.head == c.headKey() && result.source == c.Inputs.Digests.Source {
		return result
	}
	return pollResult{}
}

// Want returns the digests of the declared inputs. It has the chart's only if a poll has found another than the head's.
func (c *Charts) Want() records.Inputs {
	want := c.Inputs.Digests
	if polled := c.lastPoll().found; polled != nil {
		want.Chart = polled.Content
	}
	return want
}

// Poll resolves the range, branch or tag again. The release is as declared whether or not that works.
// save is given a deployed head whose chart a later commit gives too, or whose refresh token has been served.
func (c *Charts) Poll(ctx context.Context, save func(context.Context, records.Entry) error) error {
	head, last := c.History.Head(), &c.Memory.poll
	found, err := c.fetchIn(ctx, &last.download, c.Inputs.chart, c.newest())
	if c.polling = errors.Is(err, errSlow); c.polling {
		return nil
	}
	if err != nil && c.ForCommand {
		return err // A command has no later poll.
	}
	if last.last = c.Now(); err != nil {
		if c.asksForRefresh() || c.mayBeMended() {
			last.failedRefresh = c.Intent.RefreshToken()
			last.retryAt = c.Now().Add(release.Soonest(c.Intent.Interval, refreshRetryDelay))
		}
		c.Warn(release.EventPollFailed, "cannot look for a newer chart: %s", err)
		return nil
	}
	last.refresh = c.Intent.RefreshToken()
	result := pollResult{source: c.Inputs.Digests.Source, commit: found.Commit, attempt: c.attemptKey()}
	switch {
	case found.Content != head.Stamp.Tried().Chart:
		result.found = found
		// It may wait long, as for an approval, and must not keep others' downloads waiting for memory.
		if !budget.IsSmall(int64(len(found.Archive.Data))) {
			result.found = &Chart{Chart: found.Chart, Content: found.Content, Resolved: found.Resolved, listedAs: found.listedAs}
		}
	case head.Status != records.Deployed || head.Stamp.IsRollback() || head.Operation == nil:
	case head.Commit() != found.Commit || head.Operation.Refresh != last.refresh:
		if err := save(ctx, c.Fact(found).NoteOn(head)); err != nil {
			last.last = c.Now().Add(-c.Intent.Interval) // Whoever wrote first may have seen more.
			return err
		}
	}
	result.head = c.headKey()
	last.result, last.withdrawn = result, ""
	return nil
}

func (c *Charts) newest() getChart {
	maxAge := c.Intent.Interval / 2
	if c.Inputs.chart.Git != nil {
		return c.fromGit(c.Inputs.chart, c.pollQuery(maxAge))
	}
	if c.asksForRefresh() {
		maxAge = 0
	}
	inUse, _ := c.Known(c.History.Head())
	// An index from before the head was made could lead back to an older version.
	return c.fromArchive(c.Inputs.chart.From(inUse.Version), max(0, min(maxAge, c.Now().Sub(c.History.Head().Created)-time.Second)))
}
