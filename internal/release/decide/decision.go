package decide

import (
	"fmt"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Action names a step of the engine, or a goal that takes several.
type Action string

// Report ends a pass.
const Report Action = "report"

// The steps that fetch a fact, and write nothing.
const (
	// Observe reads the history, the declaration and its values.
	Observe Action = "observe"
	// Confirm checks a history that came from the mirror.
	Confirm Action = "confirm"
	// FetchChart gives Facts.Chart.
	FetchChart Action = "fetch-chart"
	// Reproduce compares Decision.Record with the declaration, and gives Facts.Reproduced.
	Reproduce Action = "reproduce"
	// FindBlocker gives Facts.Blocker.
	FindBlocker Action = "find-blocker"
	// Plan gives Facts.Plan.
	Plan Action = "plan"
	// Check renders the next revision and tries it on the API server. It gives Facts.Checked, or else Unrecorded.
	Check Action = "check"
	// Reassess gives Facts.Recovered.
	Reassess Action = "reassess"
	// FindAccount gives Facts.AccountIsGone.
	FindAccount Action = "find-account"
	// ReportInputs fails with whatever kept the values from being read.
	ReportInputs Action = "report-inputs"
	// Compare looks for drift.
	Compare Action = "compare"
)

// The steps that begin, carry on or end an operation.
const (
	// AwaitJobs waits for the Jobs that a failed revision has left running.
	AwaitJobs Action = "await-jobs"
	// Deploy claims the revision that has been checked.
	Deploy Action = "deploy"
	// Rollback claims a copy of Decision.Record.
	Rollback  Action = "roll-back"
	Uninstall Action = "uninstall"
	// Resume takes the head's operation as far as it can go, whoever began it.
	Resume Action = "resume"
	// Reopen makes a head that has failed in its wait unfinished again.
	Reopen Action = "reopen"
	// Abandon fails that operation, to make way for a newer intent.
	Abandon         Action = "abandon"
	CancelUninstall Action = "cancel-uninstall"
	// Withdraw deletes Decision.Record, which is a claim that no one has confirmed.
	Withdraw Action = "withdraw"
	// FailForeign ends someone else's operation that has gone quiet.
	FailForeign Action = "fail-foreign"
	// Refuse is Annotate for a release that runs without records, and then fails.
	Refuse Action = "refuse"
	Repair Action = "repair"
	// Poll resolves a range, branch or tag again.
	Poll Action = "poll"
)

// The steps that change who owns a release.
const (
	// Adopt, TakeOver and Inherit save Decision.Record. Inherit takes an offer.
	Adopt    Action = "adopt"
	TakeOver Action = "take-over"
	Inherit  Action = "inherit"
	Offer    Action = "offer"
	// DeleteInventory uninstalls a release whose records are gone.
	DeleteInventory Action = "delete-inventory"
	// LetGo ends the declaration and leaves the release. DropFinalizer does so without a look at it.
	LetGo         Action = "let-go"
	DropFinalizer Action = "drop-finalizer"
	// GiveUp is DropFinalizer with a warning of what is left.
	GiveUp Action = "give-up"
)

// The chores, which change nothing that runs. Tidy, Note and NoteLoss are only goals.
const (
	Tidy     Action = "tidy"
	Note     Action = "note"
	NoteLoss Action = "note-loss"
	// Restamp saves Decision.Record.
	Restamp Action = "restamp"
	// Supersede, FailOvertaken and MarkFollowed change Decision.Record, and TrimHistory deletes Decision.Records.
	Supersede     Action = "supersede"
	FailOvertaken Action = "fail-overtaken"
	MarkFollowed  Action = "mark-followed"
	TrimHistory   Action = "trim-history"
	SyncInventory Action = "sync-inventory"
	// Annotate gives the declaration Decision.Annotation.
	Annotate Action = "annotate"
)

// Decision is a step with its reason. The zero Decision passes to the next rule.
type Decision struct {
	// Goal is what a rule wants, and Action the next step toward it.
	Goal, Action Action
	// Why is the reason for the goal. An operation keeps it on its record.
	Why string

	// Record and Records are those that the step is about. One to save is as it is to be saved.
	Record  records.Entry
	Records records.History
	// Stamp is for the revision that the step claims.
	Stamp records.Stamp
	// Requested is set if a person has asked for the rollback.
	Requested bool
	// Yield has Resume stop wherever that interrupts no hook.
	Yield             bool
	Annotation, Value string

	// Status is that of a report.
	release.Status
	// Drift tells of a revision that stands although it is not as declared.
	Drift string
	// NextTry is set if the wait is for a retry that the declaration asks for.
	NextTry bool
	// AboutLastTry is set on a report of the failure that is on record.
	AboutLastTry bool

	// attempt counts the tries of the same inputs.
	attempt int
}

func do(action Action, format string, args ...any) Decision {
	return Decision{Goal: action, Action: action, Why: fmt.Sprintf(format, args...), attempt: 1}
}

func report(state release.State, reason fault.Reason, format string, args ...any) Decision {
	return do(Report, format, args...).reporting(release.Status{State: state, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// by returns a step toward the same goal.
func (d Decision) by(step Action) Decision {
	d.Action = step
	return d
}

func (d Decision) on(record records.Entry) Decision {
	d.Record = record
	return d
}

func (d Decision) annotating(name, value string) Decision {
	d.Action, d.Annotation, d.Value = Annotate, name, value
	return d
}

// reporting says what keeps the goal back.
func (d Decision) reporting(status release.Status) Decision {
	d.Action, d.Status = Report, status
	return d
}

func (d Decision) again(after time.Duration) Decision {
	d.After = after
	return d
}
