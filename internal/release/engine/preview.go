package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// PlannedAction is what Pawl would do next with a release.
type PlannedAction string

// The planned actions.
const (
	PlanNothing PlannedAction = "None"
	// PlanAdopt takes the release over as it is, with no revision.
	PlanAdopt     PlannedAction = "Adopt"
	PlanInstall   PlannedAction = "Install"
	PlanUpgrade   PlannedAction = "Upgrade"
	PlanRollback  PlannedAction = "Rollback"
	PlanUninstall PlannedAction = "Uninstall"
	// PlanResume carries on an operation that has begun.
	PlanResume PlannedAction = "Resume"
)

var plannedVerbs = map[records.Verb]PlannedAction{records.Install: PlanInstall, records.Upgrade: PlanUpgrade, records.Rollback: PlanRollback}

// Preview is what the next pass would do. All of its text has been redacted, and programs rely on its JSON.
type Preview struct {
	Action PlannedAction `json:"action"`
	Why    string        `json:"why"`
	// Revision and Chart are as they would be afterwards.
	Revision     int           `json:"revision"`
	Chart        records.Chart `json:"chart,omitzero"`
	CurrentChart records.Chart `json:"currentChart,omitzero"`
	// Digest names the plan of an install or upgrade.
	Digest        records.Digest `json:"digest,omitempty"`
	NeedsApproval bool           `json:"needsApproval"`
	// Hooks are in the order in which they would run.
	Hooks   []PlannedHook       `json:"hooks,omitempty"`
	Changes []objectdiff.Change `json:"changes,omitempty"`
	// Data lists the objects that are due for deletion and hold data.
	Data []PlannedData `json:"data,omitempty"`
	// Refusals are what the API server says against new objects, and field conflicts. The revision would begin, and is likely to fail.
	Refusals []string `json:"refusals,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// PlannedHook is a hook that would run.
type PlannedHook struct {
	Event string `json:"event"`
	manifest.Key
}

// PlannedData says what would become of an object that holds data.
type PlannedData struct {
	manifest.Key
	// Deleted is set if the declaration consents. Otherwise the object is kept.
	Deleted bool   `json:"deleted"`
	Why     string `json:"why"`
}

// errDecideAgain means that a preview has imagined a write, and must decide from the result.
var errDecideAgain = errors.New("the history would change")

// Preview decides as Reconcile does, and sends only reads and dry runs. memory must be a
// command's, and serve nothing else. The error has been redacted.
func (e *Engine) Preview(ctx context.Context, declaration release.Declaration, hint *release.Intent, memory *Memory) (*Preview, error) {
	p := &pass{Engine: e, declaration: declaration, memory: memory, began: time.Now(), intent: hint, readOnly: true, compared: true}
	var err error
	var shown *Preview
	for range maxActions {
		if !p.observed {
			shown, err = &Preview{Action: PlanNothing}, p.observe(ctx)
		}
		if p.observed {
			err = p.foresee(ctx, shown)
		}
		if errors.Is(err, records.ErrStale) {
			p.observed = false
		} else if !errors.Is(err, errDecideAgain) && !errors.Is(err, errTakeUp) {
			break
		}
	}
	if err != nil {
		return nil, p.forCommand(err)
	}
	for _, event := range p.events {
		shown.Warnings = append(shown.Warnings, event.Message)
	}
	shown.Why = p.printable(shown.Why)
	for _, texts := range [][]string{shown.Warnings, shown.Refusals} {
		for i, text := range texts {
			texts[i] = p.printable(text)
		}
	}
	return shown, nil
}

// foresee is act without its effects. A write that only leads to another decision is made to the pass's own history.
func (p *pass) foresee(ctx context.Context, shown *Preview) (err error) {
	if p.intent.Suspend {
		p.intent.Suspend = false
		shown.Warnings = append(shown.Warnings, "the declaration is suspended, so nothing begins until it is resumed")
	}
	if p.otherWriter != "" && !p.intent.Deleting() {
		shown.Warnings, p.otherWriter = append(shown.Warnings, "nothing begins while "+p.otherWriter), ""
	}
	now, head := p.facts(), p.history.Head()
	now.tidied, now.overtaken = true, false
	chosen := decide(now)
	if shown.Why, shown.Revision = chosen.why, head.Revision; len(p.history) > 0 && p.rival == "" {
		if shown.CurrentChart, err = p.chartOf(ctx, head); err != nil {
			return err
		}
		shown.Chart = shown.CurrentChart
	}
	switch chosen.action {
	case actReportInputs:
		return p.inputs.err
	case actReport:
		switch chosen.reason {
		case release.ReasonReleaseConflict, release.ReasonOtherWriter, release.ReasonForeignOperation, release.ReasonClusterChanged, release.ReasonRecordsMissing:
			return paused(chosen.state, chosen.reason, 0, "%s", chosen.why)
		}
		return nil
	case actDeploy, actAdopt:
		return p.foreseeDeploy(ctx, shown, chosen.action == actAdopt)
	case actResume:
		if now.asksForRollback() {
			shown.Why = rollbackIsRequested(now).why
			return p.foreseeRollback(ctx, shown)
		}
		if shown.Action = PlanResume; p.intent.Deleting() || now.change(head.Stamp.Tried()) == "" {
			return nil
		}
		if shown.Why = now.change(head.Stamp.Tried()); p.inputs.err != nil {
			return p.inputs.err
		}
		return p.foreseeDeploy(ctx, shown, false)
	case actRollBack:
		return p.foreseeRollback(ctx, shown)
	case actUninstall, actDeleteInventory:
		return p.foreseeUninstall(ctx, shown)
	case actPoll:
		if err := p.pollChart(ctx); err != nil {
			return err
		}
	case actTakeOver, actInherit:
		shown.Action, p.history = PlanAdopt, p.history.With(p.restamped())
		p.rival, p.rivalIsElsewhere = "", false
	case actFailForeign:
		shown.Warnings = append(shown.Warnings, chosen.why+", and would be marked as failed")
		head.Status = records.Failed
		p.history = p.history.With(head)
	case actWithdraw:
		p.history = p.history.BeforeHead()
	default:
		return nil
	}
	return errDecideAgain
}

func (p *pass) foreseeDeploy(ctx context.Context, shown *Preview, mayAdopt bool) error {
	chart, err := p.chartToDeploy(ctx)
	if err != nil {
		return err
	}
	head := p.history.Head()
	if mayAdopt {
		stored, err := p.planOf(ctx, head)
		if err != nil {
			return err
		}
		if same, err := p.reproduces(ctx, chart, stored); same || err != nil {
			shown.Action, shown.Why = PlanAdopt, fmt.Sprintf("revision %d is as declared", head.Revision)
			return err
		}
		shown.Why = fmt.Sprintf("revision %d differs from the declaration", head.Revision)
	}
	if p.headHas(p.newStamp(head.Revision, chart).Inputs) {
		shown.Why = fmt.Sprintf("revision %d has this chart and these values", head.Revision)
		return nil
	}
	next, digest, err := p.draftWithDigest(ctx, chart)
	if err != nil {
		return err
	}
	if err := p.learnLiveSecrets(ctx); err != nil {
		return err
	}
	crds, err := p.checkWithoutWriting(ctx, next)
	if err != nil {
		return err
	}
	shown.Digest, shown.NeedsApproval = digest, p.intent.Approval.Manual && !p.intent.Approval.Allows(digest)
	shown.Warnings = slices.Concat(shown.Warnings, next.rendered.Warnings)
	return p.show(ctx, shown, next, crds)
}

func (p *pass) foreseeRollback(ctx context.Context, shown *Preview) error {
	next, _, err := p.rollbackDraft(ctx)
	if err == nil {
		err = errors.Join(p.learnLiveSecrets(ctx), p.place(ctx, next.plan.everything()))
	}
	if err == nil {
		next.plan.seen, err = p.readAll(ctx, next.plan.objects)
	}
	if err != nil {
		return err
	}
	return p.show(ctx, shown, next, &crdSet{})
}

func (p *pass) foreseeUninstall(ctx context.Context, shown *Preview) error {
	shown.Action = PlanUninstall
	if err := p.learnLiveSecrets(ctx); err != nil {
		return err
	}
	if len(p.history.Live()) > 0 {
		stored, err := p.planOf(ctx, p.history.Head())
		if err != nil {
			return err
		}
		if shown.Hooks, err = p.plannedHooks(ctx, stored, &records.Operation{Verb: records.Uninstall}); err != nil {
			return err
		}
	}
	return p.showUninstall(ctx, shown)
}

// learnLiveSecrets teaches the redactor what the objects in the cluster were made from.
func (p *pass) learnLiveSecrets(ctx context.Context) error {
	for _, entry := range p.history.Live() {
		if _, err := p.planOf(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}
