package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	firstTroubleDelay = 250 * time.Millisecond
	maxTroubleDelay   = 2 * time.Minute
	// Even a permanent failure can depend on the cluster, through lookup, admission or ownership.
	firstStalledDelay = 30 * time.Second
	maxStalledDelay   = 10 * time.Minute
	// maxMessageBytes keeps the start and the end of a message, which hold its cause and its remedy.
	maxMessageBytes = 1000
)

// outcome is the one exit of a pass.
func (p *pass) outcome(ctx context.Context, chosen decision) release.Outcome {
	p.lookOut(ctx)
	if chosen.state != release.Retrying {
		p.memory.troubles = 0
	}
	if !p.refused {
		p.memory.refusedSince = time.Time{}
	}
	if chosen.state == release.Ready {
		p.memory.setback, p.memory.settling = setback{}, settling{}
	}
	drift, untilDrift := p.reportDrift(chosen)
	health, untilHealth := p.reportHealth(ctx, chosen)
	outcome := release.Outcome{
		State: chosen.state, Reason: chosen.reason, Message: p.printable(chosen.why), Drift: drift, Health: health,
		NextTry: chosen.nextTry, Events: p.events, Ended: p.ended,
		After: soonest(chosen.after, p.recheck, untilDrift, untilHealth, max(p.untilPoll(), 0)),
	}
	if p.memory.HasSuspects() && chosen.state != release.Progressing {
		outcome.After = soonest(outcome.After, time.Second)
	}
	if !p.observed || chosen.state == release.Gone {
		return outcome
	}
	outcome.Head = &release.Head{Release: p.intent.Release}
	if head := p.history.Head(); len(p.history) > 0 && p.rival == "" {
		outcome.Head.Revision, outcome.Head.LastDeployed = head.Revision, p.lastDeployed(ctx)
		outcome.Head.Chart, _ = p.chartOf(ctx, head) // The report is worth more than this detail.
		if head.Resumable() {
			outcome.Head.Step = stepName(head.Operation.Verb, head.Operation.Step)
		}
	}
	return outcome
}

// lastDeployed returns nil if the head is deployed.
func (p *pass) lastDeployed(ctx context.Context) *v1alpha1.DeployedRevision {
	entry, found := p.history.LastDeployed()
	switch head := p.history.Head(); {
	case head.Status == records.Deployed || head.Status == records.Uninstalling:
		return nil
	case !found:
		return &v1alpha1.DeployedRevision{}
	}
	chart, known := p.chartWithoutReading(entry)
	if !known && !p.history.Head().Busy() { // An operation's passes are spared the read.
		chart, _ = p.chartOf(ctx, entry) // The report is worth more than this detail.
	}
	return &v1alpha1.DeployedRevision{Revision: int32(entry.Revision), Chart: v1alpha1.ChartStatus(chart)}
}

// explain turns the error that ended a pass into a report.
func (p *pass) explain(err error) decision {
	if wait, ok := errors.AsType[*pause](err); ok {
		return report(wait.state, wait.reason, "%s", wait.message).again(wait.after)
	}
	p.memory.troubles++
	return p.explainTry(err, p.memory.troubles)
}

func (p *pass) explainTry(err error, try int) decision {
	err = p.diagnose(err)
	if fault.IsPermanent(err) {
		return report(release.Stalled, fault.ReasonOf(err), "%s", p.secrets.Error(err.Error())).again(backoff(try, firstStalledDelay, maxStalledDelay))
	}
	return report(release.Retrying, fault.ReasonOf(err), "%s", p.secrets.Error(err.Error())).again(backoff(try, firstTroubleDelay, maxTroubleDelay))
}

// diagnose gives a reason and a remedy to an error from the API server.
func (p *pass) diagnose(err error) error {
	switch {
	case cluster.IsUnauthorized(err) && p.intent.HasTargetRights():
		return fault.Transient(release.ReasonForbidden, "%w; grant that to the user that this message names, in the cluster that refused it", err)
	case cluster.IsUnauthorized(err) && p.memory.command != nil:
		return fault.Transient(release.ReasonForbidden, "%w; grant that to the user that this message names", err)
	case cluster.IsUnauthorized(err) && p.intent.Account == (cluster.Account{}):
		return fault.Transient(release.ReasonForbidden, "%w; grant that to Pawl's own account", err)
	case cluster.IsUnauthorized(err):
		return fault.Transient(release.ReasonForbidden, "%w; this release acts as service account %s, so grant it that with a RoleBinding, or name another account in serviceAccountName",
			err, p.intent.Account)
	case fault.ReasonOf(err) != "":
		return err
	case errors.Is(err, cluster.ErrUnknownKind):
		return fault.Transient(release.ReasonKindMissing, "%w; install its CRD, or use a chart version that suits this cluster", err)
	case cluster.IsFieldConflict(err):
		return fault.Permanent(release.ReasonFieldConflict, "%w; undo that change, or set forceConflicts to let the chart win", err)
	case cluster.IsRejected(err):
		return fault.Permanent(release.ReasonRejected, "%w; correct the chart or its values", err)
	}
	return fault.Transient(release.ReasonClusterUnavailable, "%w", err)
}

// printable makes text fit to show: without secrets, and not too long.
func (p *pass) printable(text string) string {
	text = p.secrets.Text(text)
	if len(text) > maxMessageBytes {
		const half = maxMessageBytes/2 - 5
		text = text[:half] + " [...] " + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "")
}

func (p *pass) announce(reason fault.Reason, format string, args ...any) {
	p.events = append(p.events, release.Event{Reason: reason, Message: p.printable(fmt.Sprintf(format, args...))})
}

func (p *pass) warn(reason fault.Reason, format string, args ...any) {
	p.announce(reason, format, args...)
	p.events[len(p.events)-1].Warning = true
}

type knownChart struct {
	record types.UID
	records.Chart
}

func (p *pass) chartWithoutReading(entry records.Entry) (records.Chart, bool) {
	if entry.Operation != nil && entry.Operation.Chart.Name != "" {
		return entry.Operation.Chart, true
	}
	return entry.Complete(p.memory.chart.Chart), entry.UID != "" && p.memory.chart.record == entry.UID
}

func (p *pass) chartOf(ctx context.Context, entry records.Entry) (records.Chart, error) {
	if chart, known := p.chartWithoutReading(entry); known {
		return chart, nil
	}
	record, err := p.load(ctx, entry)
	if err != nil {
		return records.Chart{}, err
	}
	p.memory.chart = knownChart{entry.UID, record.ChartMetadata()}
	return entry.Complete(p.memory.chart.Chart), nil
}

// setback remembers a failure to prepare, so that being woken does not repeat the work before its time.
type setback struct {
	circumstances records.Digest
	tries         int
	report        decision
	until         time.Time
}

// withBackoff runs prepare, unless it failed a moment ago and nothing has changed since.
func (p *pass) withBackoff(prepare func() error) error {
	last := &p.memory.setback
	want := p.facts().want
	circumstances := records.DigestOf(fmt.Sprint(p.intent.Owner, p.intent.Generation, p.intent.Options, p.intent.Approval), p.intent.Retry, string(p.history.Head().UID),
		string(want.Source), string(want.Chart), string(want.Values), p.inputs.credentialsVersion)
	if last.circumstances != circumstances {
		*last = setback{circumstances: circumstances}
	}
	if time.Now().After(last.until) {
		err := prepare()
		if _, waiting := errors.AsType[*pause](err); waiting && last.tries > 0 && p.memory.download != nil {
			return &pause{state: last.report.state, reason: last.report.reason, message: last.report.why} // The download wakes us.
		} else if waiting || err == nil || errors.Is(err, records.ErrStale) {
			return err
		}
		last.tries++
		last.report = p.explainTry(err, last.tries)
		last.report.why = p.printable(last.report.why)
		last.until = time.Now().Add(last.report.after)
	}
	return &pause{state: last.report.state, reason: last.report.reason, message: last.report.why, after: until(last.until)}
}
