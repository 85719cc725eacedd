package decide

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// world is a release, its declarations and a clock, as plain values. It stands in for package
// engine, and like that it chooses nothing: it gives each step its effect, and notes the result in the facts.
type world struct {
	t   *testing.T
	now time.Time

	history records.History
	mirror  *records.History
	// created counts the records, for their UIDs.
	created int
	// values holds those of each record and declaration.
	values map[types.UID]records.Digest
	// name is that of the declaration that commands are about.
	name     string
	declared map[string]*release.Intent
	memories map[string]*memory

	hook records.RunState
	// running is set while the release has objects, and unready if they are not healthy.
	running, unready, late bool
	blocked, accountIsGone bool
	failing                map[Action]Stop
}

// memory is what a crash loses.
type memory struct {
	tries                   int
	offerSeen, refusedSince time.Time
}

// taken is a step, and how it ended if it was not done.
type taken struct {
	Decision
	ending string
}

const (
	renameWindow = 3 * time.Second
	maxSteps     = 48
)

// startOver lists the steps that make void what has been learnt toward the next revision.
var startOver = []Action{Observe, Deploy, Rollback, Uninstall, Offer, Adopt, TakeOver, Inherit, Restamp, Resume, Reopen, Abandon}

var failures = map[string]Stop{
	"unavailable": {Status: status(release.Retrying, release.ReasonClusterUnavailable, "a request failed")},
	"forbidden":   {Status: status(release.Retrying, release.ReasonForbidden, "a request was refused")},
	"invalid":     {Status: status(release.Stalled, release.ReasonRejected, "an object is invalid"), Permanent: true},
}

func status(state release.State, reason fault.Reason, message string) release.Status {
	return release.Status{State: state, Reason: reason, Message: message}
}

func newWorld(t *testing.T) *world {
	return &world{
		t: t, now: noon, name: "web", hook: records.RunSucceeded, failing: map[Action]Stop{},
		values: map[types.UID]records.Digest{}, declared: map[string]*release.Intent{}, memories: map[string]*memory{},
	}
}

func (w *world) intent() *release.Intent { return oneOf(w.t, w.name, w.declared) }

func (w *world) memory() *memory {
	w.memories[w.name] = cmp.Or(w.memories[w.name], &memory{})
	return w.memories[w.name]
}

// pass asks Next until it reports, or until the step crashAfter has been taken.
func (w *world) pass(crashAfter Action) (steps []taken, last Decision) {
	f := Facts{Intent: w.intent(), Now: w.now, ForeignTimeout: 30 * time.Minute}
	for range maxSteps {
		if f.Freshness > Mirrored {
			f.History = w.history
		}
		chosen := Next(f)
		if chosen.Action == Report {
			return steps, chosen
		}
		if steps = append(steps, taken{chosen, w.take(&f, chosen)}); chosen.Action == crashAfter {
			clear(w.memories)
			return steps, chosen
		}
	}
	w.t.Fatalf("the pass does not end:\n%s", w.describe(steps, last))
	return nil, last
}

// take returns "" if the step is done.
func (w *world) take(f *Facts, d Decision) (ending string) {
	if stop, fails := w.failing[d.Action]; fails {
		return w.fail(f, d, stop)
	}
	confirms := slices.Contains([]Action{Confirm, Deploy, Offer, Uninstall}, d.Action)
	if confirms && !f.History.SameHead(w.history) {
		return stale(f)
	}
	if !w.fetch(f, d) {
		ending = w.write(f, d)
	}
	switch {
	case ending != "":
	case slices.Contains(startOver, d.Action):
		f.Progress = Progress{}
		w.lookAround(f)
	default:
		f.Taken = append(f.Taken, d.Action)
	}
	if confirms && f.Freshness == Mirrored {
		f.Freshness = Live
	}
	return ending
}

func stale(f *Facts) string {
	f.Observation, f.Progress = Observation{}, Progress{}
	return "stale"
}

func (w *world) fail(f *Facts, d Decision, stop Stop) string {
	m := w.memory()
	m.tries++
	stop.Action, stop.Tries = d.Action, m.tries
	if stop.Reason == release.ReasonForbidden && f.Intent.Deleting() {
		m.refusedSince = cmp.Or(m.refusedSince, w.now)
		stop.RefusedSince = m.refusedSince
	}
	if d.Action == Confirm {
		f.Observation = Observation{}
	}
	if (d.Goal == Deploy || d.Goal == Adopt) && d.Action != Confirm {
		f.Obstacle = &stop
	} else {
		f.Stop = &stop
	}
	return "fails"
}

// fetch reports whether the step is one that only reads.
func (w *world) fetch(f *Facts, d Decision) bool {
	switch head := f.History.Head(); d.Action {
	case Observe:
		f.Observation = Observation{Freshness: Live, History: w.history}
		if w.mirror != nil {
			f.Freshness, f.History, w.mirror = Mirrored, *w.mirror, nil
		}
		f.Want = records.Inputs{Source: "source", Values: w.values[f.Intent.Owner.UID]}
	case FetchChart:
		f.Chart = &Chart{Content: "chart"}
	case Reproduce:
		if w.values[d.Record.UID] == f.Want.Values {
			f.Reproduced = &records.Operation{Verb: records.Adopt, Step: records.Finish}
		}
	case FindBlocker:
		if w.blocked && f.Intent.Deleting() {
			f.Blocker = &release.Blocker{Reason: release.ReasonDependentsRemain, Message: "waiting for a dependent to go"}
		} else if w.blocked {
			f.Blocker = &release.Blocker{Reason: release.ReasonDependencyNotReady, Message: "waiting for a dependency"}
		}
	case Plan:
		f.Plan, f.PlanExpires = records.Digest(fmt.Sprint(f.Want.Values, head.Revision+1)), w.now.Add(10*time.Minute)
	case Check:
		if f.Checked = !w.running || len(f.History.Live()) > 0 || f.Unrecorded != nil; !f.Checked {
			f.Unrecorded = new(manifest.NewKey(manifest.Pod, "apps", "web"))
		}
	case Reassess:
		f.Recovered = !w.unready
	case FindAccount:
		f.AccountIsGone = w.accountIsGone
	case Confirm:
	default:
		return false
	}
	return true
}

func (w *world) lookAround(f *Facts) {
	f.OtherOwner, f.SuccessorWait = "", 0
	stamp := w.history.LastStamp()
	if stamp != nil && stamp.Owner != f.Intent.Owner && w.declared[string(stamp.Owner.UID)] != nil {
		f.OtherOwner = string(stamp.Owner.UID)
	}
	if m := w.memory(); f.Intent.Deleting() && w.history.Head().Offer.By == f.Intent.Owner.UID {
		m.offerSeen = cmp.Or(m.offerSeen, w.now)
		f.SuccessorWait = max(0, renameWindow-w.now.Sub(m.offerSeen))
	}
}

func (w *world) write(f *Facts, d Decision) (ending string) {
	switch head := w.history.Head(); d.Action {
	case Deploy:
		if head.Resumable() {
			w.conclude(release.ReasonSuperseded, "superseded: a newer declaration replaced it")
		}
		operation := records.Operation{Verb: records.Install, TakesUp: f.Unrecorded != nil || w.history.LacksHead()}
		if _, installed := w.history.LastDeployed(); installed || operation.TakesUp {
			operation.Verb = records.Upgrade
		}
		w.claim(d.Stamp, operation, d.Stamp.Inputs.Values)
	case Rollback:
		w.claim(d.Stamp, records.Operation{Verb: records.Rollback, Requested: d.Requested}, w.values[d.Record.UID])
	case Uninstall:
		head.Operation = &records.Operation{Verb: records.Uninstall, Step: records.PreHooks, PriorStatus: head.Status}
		w.restate(head, records.Uninstalling)
	case Resume:
		f.Freshness = Aged
		return w.resume(f, d.Yield)
	case Reopen:
		head.Operation = head.Operation.Clone()
		head.Operation.Failure = nil
		head.Operation.Reopened++
		w.restate(head, release.WordingOf(head.Operation.Verb).Pending)
	case Abandon:
		w.conclude(release.ReasonSuperseded, "superseded: "+d.Why)
	case CancelUninstall:
		w.restate(head, head.Operation.PriorStatus)
	case Withdraw:
		w.remove(func(entry records.Entry) bool { return entry.UID == d.Record.UID })
		stale(f)
	case FailForeign:
		w.restate(head, records.Failed)
	case Adopt, TakeOver, Inherit:
		w.hold()
		w.save(d.Record)
	case Restamp:
		w.save(d.Record)
	case Supersede:
		w.restate(d.Record, records.Superseded)
	case MarkFollowed:
		d.Record.Followed = true
		w.save(d.Record)
	case TrimHistory:
		w.remove(func(entry records.Entry) bool {
			return slices.ContainsFunc(d.Records, func(old records.Entry) bool { return old.UID == entry.UID })
		})
	case Offer:
		head.Offer = records.Offer{By: f.Intent.Owner.UID, Inventory: f.Intent.Inventory.String()}
		w.save(head)
	case Annotate:
		f.Intent.RecordsLost = d.Value
	case Refuse:
		f.Intent.RecordsLost = d.Value
		return w.fail(f, d, Stop{Status: status(release.Stalled, release.ReasonRecordsMissing, d.Why), Permanent: true})
	case DeleteInventory, LetGo, DropFinalizer, GiveUp:
		w.dropFinalizer(f, d.Action)
	default:
		w.t.Fatalf("the step %s has no effect here yet", d.Action)
	}
	return ""
}

// resume runs an operation that has one hook and then waits for its objects. It never yields during the hook.
func (w *world) resume(f *Facts, yield bool) (ending string) {
	head := w.history.Head()
	operation := head.Operation.Clone()
	if head.Operation = operation; operation.Step == records.Claimed {
		operation.Step = records.PreHooks
	}
	var inHook bool
	if operation.Step == records.PreHooks && operation.Verb != records.Rollback && (!yield || len(operation.Runs) > 0) {
		run := records.Run{Object: manifest.NewKey(manifest.Job, "apps", "hook"), State: w.hook}
		operation.Runs, inHook = []records.Run{run}, w.hook != records.RunSucceeded
	}
	if !inHook && !yield {
		operation.Step, w.running = records.Wait, true
	}
	w.save(head)
	wait := func(what string) string {
		f.Waiting = new(status(release.Progressing, release.WordingOf(operation.Verb).Running, "waiting for "+what))
		return "waits"
	}
	switch {
	case inHook && w.hook == records.RunFailed:
		w.conclude(release.ReasonHookFailed, "the hook failed")
	case inHook:
		return wait("the hook")
	case yield && (w.unready || operation.Step == records.PreHooks):
		f.Yielded = true
		return "yields"
	case operation.Verb == records.Uninstall:
		w.history, w.running = nil, false
		w.dropFinalizer(f, Resume)
		return "ends"
	case w.late:
		w.conclude(release.ReasonTimeout, "timed out waiting for Widget apps/one")
		w.history.Head().Operation.Failure.Late = []manifest.Key{{Kind: "Widget", Namespace: "apps", Name: "one"}}
	case w.unready:
		return wait("the objects")
	default:
		w.restate(head, records.Deployed)
	}
	return ""
}

func (w *world) dropFinalizer(f *Facts, step Action) {
	delete(w.declared, w.name)
	f.Stop = &Stop{Status: release.Status{State: release.Gone}, Action: step}
}

func (w *world) hold() {
	w.intent().HasFinalizer, w.intent().Inventory = true, release.InventoryOf(nil)
}

func (w *world) claim(stamp records.Stamp, operation records.Operation, values records.Digest) {
	w.hold()
	operation.Generation = w.intent().Generation
	operation.Step, operation.Base, operation.BaseReopened = records.Claimed, w.history.Head().UID, w.history.Head().Reopened()
	w.create(records.Entry{Status: release.WordingOf(operation.Verb).Pending, Stamp: &stamp, Operation: &operation}, values)
}

// helm makes a revision as the helm CLI does, which copies the head's stamp.
func (w *world) helm(status records.Status, values records.Digest) {
	if previous, found := w.history.LastDeployed(); found && status == records.Deployed {
		w.restate(previous, records.Superseded)
	}
	w.create(records.Entry{Status: status, Stamp: w.history.Head().Stamp}, values)
	w.running = true
}

func (w *world) create(entry records.Entry, values records.Digest) {
	w.created++
	entry.Revision, entry.UID = w.history.Head().Revision+1, types.UID(fmt.Sprint("uid-", w.created))
	w.values[entry.UID] = values
	w.save(entry)
}

// conclude fails the head's operation.
func (w *world) conclude(reason fault.Reason, message string) {
	head := w.history.Head()
	head.Operation = head.Operation.Clone()
	head.Operation.Failure = &records.Failure{Reason: reason, Message: message, Checks: w.intent().ChecksDigest()}
	w.restate(head, records.Failed)
}

func (w *world) restate(entry records.Entry, status records.Status) {
	entry.Status = status
	w.save(entry)
}

func (w *world) save(entry records.Entry) {
	entry.LastWrite = w.now
	w.history = w.history.With(entry)
}

func (w *world) remove(goes func(records.Entry) bool) {
	w.history = slices.DeleteFunc(slices.Clone(w.history), goes)
}
