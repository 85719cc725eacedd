package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/decide"
	"pawl.dev/pawl/internal/release/records"
)

const (
	firstTransientDelay = 250 * time.Millisecond
	maxTransientDelay   = 2 * time.Minute
	// Even a permanent failure can depend on the cluster, through lookup, admission or ownership.
	firstPermanentDelay = 30 * time.Second
	maxPermanentDelay   = 10 * time.Minute
)

// stop describes a wait or a failure to decide.
func (p *pass) stop(step decide.Action, result release.Result) *decide.Stop {
	if result.Wait != nil {
		return &decide.Stop{Status: *result.Wait, Action: step}
	}
	p.memory.failures++
	stop := p.failure(result.Err, p.memory.failures)
	refused := cluster.IsUnauthorized(result.Err) || stop.Reason == release.ReasonKubeConfigMissing
	if stop.Action = step; refused && p.Intent.Deleting() {
		stop.RefusedSince = p.memory.execute.Refusals.Add(p.Now())
	}
	return stop
}

func (p *pass) failure(err error, tries int) *decide.Stop {
	diagnosed := p.Diagnose(err)
	status := release.Status{
		State: release.Retrying, Reason: fault.ReasonOf(diagnosed), Message: p.Explain(err),
		After: release.Backoff(tries, firstTransientDelay, maxTransientDelay),
	}
	if fault.IsPermanent(diagnosed) {
		status.State, status.After = release.Stalled, release.Backoff(tries, firstPermanentDelay, maxPermanentDelay)
	}
	return &decide.Stop{Status: status, Tries: tries, Permanent: fault.IsPermanent(err)}
}

// backoff remembers a failure to prepare a revision, so that being woken does not repeat the work before its time.
type backoff struct {
	circumstances records.Digest
	last          decide.Stop
	until         time.Time
	restarts      int
}

func (p *pass) circumstances() records.Digest {
	intent := p.Intent
	declared := fmt.Sprint(intent.Owner, intent.Generation, intent.Policy, intent.Approval, p.charts.Want())
	return records.DigestOf(declared, intent.Retry, intent.Refresh, string(p.History.Head().UID), p.charts.Inputs.AccessVersion)
}

// backedOff returns the last failure to prepare, if that was a moment ago and nothing has changed since.
func (p *pass) backedOff() *decide.Stop {
	b := p.memory.backoff
	if !p.Now().Before(b.until) || b.restarts != p.memory.charts.Restarts() || b.circumstances != p.circumstances() {
		return nil
	}
	b.last.After = release.Until(p.Now(), b.until)
	return &b.last
}

// backOff is stop for a step toward the next revision.
func (p *pass) backOff(result release.Result) *decide.Stop {
	b := &p.memory.backoff
	if now := p.circumstances(); b.circumstances != now {
		*b = backoff{circumstances: now}
	}
	switch {
	case result.Wait == nil:
		b.last = *p.failure(result.Err, b.last.Tries+1)
		b.last.Message = p.Printable(b.last.Message)
		b.until, b.restarts = p.Now().Add(b.last.After), p.memory.charts.Restarts()
	case b.last.Tries > 0 && p.memory.charts.Downloading():
		b.last.After = 0 // The failure stands until the download wakes the release.
	default:
		return &decide.Stop{Status: *result.Wait}
	}
	return new(b.last)
}

// forCommand returns an error that is fit to show, and has a reason.
func (p *pass) forCommand(result release.Result) error {
	switch {
	case result.Done() || errors.Is(result.Err, context.Canceled):
		return result.Err
	case result.Stale:
		result.Err = records.ErrStale
	}
	status := p.stop("", result).Status
	if p.Intent.NoLocalAccess && errors.Is(result.Err, release.ErrLocalAccess) {
		status.Message = "the declaration would read this machine's files; if you trust it, pass --trust"
	}
	if status.State == release.Stalled {
		return fault.Permanent(status.Reason, "%s", p.Printable(status.Message))
	}
	return fault.Transient(status.Reason, "%s", p.Printable(status.Message))
}
