package releaseset

import (
	"context"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/generator"
)

// The bounds of the delay before a source that failed is asked again.
const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// follower keeps up with one origin of one set. It asks in the background, so a slow source holds no worker.
type follower struct {
	origin *origin
	// chosen is the pin to roll out, or zero if there is none yet.
	chosen pin
	last   answer
	// err is from the last attempt, which was for the token answeredFor and ended at answeredAt.
	err         error
	failures    int
	answeredAt  time.Time
	answeredFor string

	// refresh and newest are the token and the pin's number that were last seen, and have been since then.
	refresh string
	newest  int
	since   time.Time
	asking  chan reply
	// otherCommits are those that dependencies have been seen at,
	// and mustRecheck is set until the source is asked about the last.
	otherCommits []string
	mustRecheck  bool
}

type reply struct {
	answer
	refresh string
	err     error
}

// advance takes in a reply, chooses the pin, and asks again if that is due. wake is called when there is a reply.
func (f *follower) advance(ctx context.Context, shared generator.Shared, newest pin, refresh string, wake func()) {
	now := time.Now()
	if f.since.IsZero() || refresh != f.refresh || newest.number != f.newest {
		f.refresh, f.newest, f.since = refresh, newest.number, now
	}
	select {
	case got := <-f.asking:
		f.asking, f.err, f.answeredAt, f.answeredFor = nil, got.err, now, got.refresh
		if f.failures++; got.err == nil {
			f.last, f.failures = got.answer, 0
		}
	default:
	}
	chosen, askAgain := choosePin(f.origin.key, newest, f.last)
	if chosen != f.chosen {
		f.chosen, f.otherCommits = chosen, nil
	}
	due := f.mustRecheck || !f.isCurrent() || !now.Before(f.nextPoll()) || (askAgain && f.err == nil)
	if !due || f.asking != nil {
		return
	}
	// Sets that follow one repository share an answer, if it is recent enough for each.
	since := now.Add(-f.origin.interval / 2)
	if f.since.After(since) {
		since = f.since
	}
	asked, replies := *f.origin, make(chan reply, 1)
	asked.ref = asked.ref.From(newest.resolved)
	f.asking, f.mustRecheck = replies, false
	go func() {
		var resolved string
		err := fault.Guard(func() (err error) {
			resolved, err = asked.resolve(ctx, shared, since)
			return err
		})
		replies <- reply{answer{resolved, newest.number}, refresh, err}
		wake()
	}()
}

// resume spares a new follower its first question, since a restart must not move a version. A branch is always asked for.
// The status only says that no refresh is outstanding: without it, the source is asked.
func (f *follower) resume(newest pin, set *v1alpha1.ReleaseSet) {
	refresh := set.Annotations[v1alpha1.RefreshAnnotation]
	source := v1alpha1.ResolvedSource{Reference: f.origin.ref.String(), Resolved: newest.resolved}
	reported := set.Status.ObservedRefresh == refresh && slices.Contains(set.Status.Sources, source)
	if f.since.IsZero() && f.origin.ref.Git == nil && newest != (pin{}) && reported {
		f.answeredAt, f.answeredFor = time.Now(), refresh
	}
}

// recheck has the source asked once more, since a dependency at another commit may be the one that is ahead.
func (f *follower) recheck(commit string, wake func()) {
	if !slices.Contains(f.otherCommits, commit) {
		f.otherCommits, f.mustRecheck, f.since = append(f.otherCommits, commit), true, time.Now()
		wake()
	}
}

// answered reports whether this process has heard from the source, or has failed to.
func (f *follower) answered() bool { return !f.answeredAt.IsZero() }

// isCurrent reports whether that was for the last refresh token.
func (f *follower) isCurrent() bool { return f.answered() && f.answeredFor == f.refresh }

func (f *follower) nextPoll() time.Time {
	if f.err != nil {
		return f.answeredAt.Add(min(firstRetry<<min(f.failures-1, 10), lastRetry, f.origin.interval))
	}
	return f.answeredAt.Add(f.origin.interval)
}

// pinToWrite returns the pin to compare with, and a reason if it may not be written.
func (f *follower) pinToWrite() (pin, error) {
	switch {
	case !f.isCurrent():
		// Writing now, and again with the answer, could make two revisions of one change.
		return f.chosen, fault.Transient(reasonResolving, "resolving %s", f.origin.ref)
	case f.chosen == pin{}:
		return f.chosen, fault.Transient(reasonSourceFailed, "%w", f.err)
	}
	return f.chosen, nil
}
