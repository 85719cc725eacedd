package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// maxInvestigated bounds the objects whose events and logs are read.
	maxInvestigated = 3
	maxEvents       = 8
)

// Trouble is a hook or an object that is not as it should be, with the evidence.
type Trouble struct {
	Object manifest.Key `json:"object"`
	// Hook is the event of a hook, such as pre-upgrade.
	Hook   string `json:"hook,omitempty"`
	Health Health `json:"health"`
	Detail string `json:"detail"`
	// Pod is the worst of its pods.
	Pod    *Object `json:"pod,omitempty"`
	Events []Event `json:"events,omitempty"`
	Log    *Log    `json:"log,omitempty"`
	// Gaps say which evidence could not be read.
	Gaps []string `json:"gaps,omitempty"`

	exists bool
}

// suspect is a Trouble before its evidence has been read.
type suspect struct {
	Object
	hook string
	// uid finds the events of an object that is gone.
	uid types.UID
}

// troubles returns what holds up the newest operation or made it fail, or else the objects that are merely unhealthy.
func (r *Release) troubles(ctx context.Context) (blocking, unhealthy []Trouble, err error) {
	head := r.History.Head()
	suspects := r.suspectRuns(ctx, r.lastTry())
	blocks := len(suspects) > 0
	if !blocks {
		objects, err := r.Objects(ctx)
		if err != nil {
			return nil, nil, err
		}
		suspects, blocks = suspectObjects(head, objects)
	}
	found := make([]Trouble, len(suspects))
	for i, s := range suspects {
		if i < maxInvestigated {
			r.investigate(ctx, s, &found[i])
		}
		found[i].Object, found[i].Hook, found[i].Health, found[i].Detail = r.redactKey(s.Key), s.hook, s.Health, r.secrets.Error(s.Detail)
	}
	if blocks {
		return found, nil, nil
	}
	return nil, found, nil
}

// lastTry returns the head, or the failed revision that the head has rolled back.
func (r *Release) lastTry() records.Entry {
	head, previous := r.History.Head(), r.History.BeforeHead().Head()
	if head.Stamped() && head.Stamp.IsRollback() && head.Status == records.Deployed && previous.Status == records.Failed && !wasRequested(head) {
		return previous
	}
	return head
}

func (r *Release) suspectRuns(ctx context.Context, entry records.Entry) (suspects []suspect) {
	operation := entry.Operation
	if operation == nil || (!entry.Busy() && entry.Status != records.Failed) {
		return nil
	}
	for _, run := range operation.Runs {
		s := suspect{uid: run.UID}
		if run.Step != records.Apply {
			s.hook = engine.StepName(operation.Verb, run.Step)
		}
		verdict, wentWrong := map[records.RunState]string{
			records.RunFailed: "it failed: " + run.Detail, records.RunTimedOut: "it timed out", records.RunLost: "it was deleted before it ended, so its outcome is unknown",
		}[run.State]
		if !wentWrong && (!run.State.Open() || s.hook == "" || !entry.Busy()) {
			continue
		}
		if s.Object = r.readObject(ctx, run.Object); s.live != nil && s.live.GetUID() != run.UID {
			s.Object = Object{Key: run.Object, Health: Missing, Detail: "another object has its name"}
		}
		if wentWrong {
			s.Health, s.Detail = Broken, verdict
		} else if s.Health == Healthy {
			s.Detail = "it has succeeded, and no controller has recorded that yet"
		}
		suspects = append(suspects, s)
	}
	return suspects
}

func suspectObjects(head records.Entry, objects []Object) (suspects []suspect, blocks bool) {
	operation := cmp.Or(head.Operation, &records.Operation{})
	deleting := head.Resumable() && operation.Step == records.Delete
	awaited := operation.Step == records.Wait && (head.Busy() || head.Status == records.Failed)
	for _, object := range objects {
		isJob := object.GroupKind() == manifest.Job
		switch {
		case object.Health == Healthy, deleting && object.Health != Terminating:
		// A finished Job may have been cleaned up, and other objects may not have been applied yet.
		case object.Health == Missing && (isJob || (!awaited && head.Status != records.Deployed)):
		case awaited && isJob && !operation.Options.WaitForJobs:
		default:
			suspects = append(suspects, suspect{Object: object})
		}
	}
	// Those that could not be read say the least.
	slices.SortStableFunc(suspects, func(a, b suspect) int {
		order := []Health{Broken, Terminating, Progressing, Missing, Unknown}
		return slices.Index(order, a.Health) - slices.Index(order, b.Health)
	})
	return suspects, deleting || awaited
}

// investigate follows the worst children down to a pod, and reads the events along the way.
func (r *Release) investigate(ctx context.Context, s suspect, into *Trouble) {
	gap := func(text string) { into.Gaps = append(into.Gaps, r.secrets.Error(text)) }
	into.exists = s.live != nil
	var uids []types.UID
	last := s.Object
	for last.live != nil {
		if uids = append(uids, last.live.GetUID()); len(last.Children) == 0 {
			break
		}
		last = last.Children[0]
	}
	if s.live == nil && s.uid != "" {
		uids = append(uids, s.uid)
		gap("it no longer exists, and neither does its log")
	}
	if pod := asPod(last.live); pod != nil {
		err := cmp.Or(r.learnSecretsOf(ctx, pod), r.unknownValues())
		if err == nil {
			into.Log, err = r.readLog(ctx, pod)
		}
		if err != nil {
			gap("no log is shown: " + err.Error())
		}
		into.Pod = &Object{Key: r.redactKey(last.Key), Health: last.Health, Detail: r.secrets.Error(last.Detail)}
	}
	events, err := readEvents(ctx, r.target, &r.secrets, cmp.Or(s.Namespace, "default"), uids...)
	if err != nil {
		gap("cannot " + err.Error())
	}
	// Pawl creates each Job suspended, and that is no part of any trouble.
	events = slices.DeleteFunc(events, func(event Event) bool {
		return strings.HasPrefix(event.Object, "Job/") && (event.Reason == "Suspended" || event.Reason == "Resumed")
	})
	into.Events = events[max(0, len(events)-maxEvents):]
}
