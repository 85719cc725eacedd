// Package observer checks Pawl's promises from the outside. It knows only
// what watches, Helm's records and the simulated node show, and shares no code
// with the engine, so that a mistake there cannot excuse itself here.
//
// It judges releases of its own Chart, one to a namespace, each declared by a
// Release in that namespace, or by two during a rename. It orders events
// across kinds by resourceVersion, which holds for a cluster with one datastore.
package observer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/devcluster/node"
)

// Promise is one of the things that Pawl guarantees.
type Promise string

// The promises. AsDeclared is the purpose that the others serve.
const (
	OneRevision  Promise = "one change, one revision"
	Resumes      Promise = "an interrupted operation resumes"
	StartsOnce   Promise = "a Job starts once"
	LeavesNone   Promise = "nothing is left behind"
	KeepsData    Promise = "no remedy destroys data"
	NeedsConsent Promise = "data goes only with consent"
	OrdinaryHelm Promise = "an ordinary Helm release"
	AsDeclared   Promise = "the release is as declared"
)

// Violation is one way in which a release breaks a promise.
type Violation struct {
	Promise Promise
	Detail  string
}

// Violations is the error for a release that breaks promises.
type Violations []Violation

func (v Violations) Error() string {
	lines := make([]string, len(v))
	for i, violation := range v {
		lines[i] = fmt.Sprintf("%s: %s", violation.Promise, violation.Detail)
	}
	return strings.Join(lines, "\n")
}

func (v *Violations) add(promise Promise, format string, args ...any) {
	*v = append(*v, Violation{promise, fmt.Sprintf(format, args...)})
}

const pollInterval = 50 * time.Millisecond

// Observer watches a cluster. Its methods, and those of its Subjects, are safe for concurrent use.
type Observer struct {
	objects  dynamic.Interface
	metadata metadata.Interface
	node     *node.Node
	kinds    []kind

	mutex    sync.Mutex
	subjects map[string]*Subject
}

// Start watches a cluster until ctx ends.
func Start(ctx context.Context, config *rest.Config, simulated *node.Node, declarations Declarations) (*Observer, error) {
	o := &Observer{node: simulated, subjects: map[string]*Subject{}}
	o.kinds = append([]kind{{declarations.Kind, declarations.Resource}}, kinds...)
	var err error
	if o.objects, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	if o.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if err := o.defineGauges(ctx); err != nil {
		return nil, err
	}
	for _, watched := range o.kinds {
		version, err := o.list(ctx, watched)
		if err != nil {
			return nil, fmt.Errorf("list each %s: %w", watched.name, err)
		}
		go o.follow(ctx, watched, version)
	}
	return o, nil
}

// Subject is the release in one namespace.
type Subject struct {
	observer  *Observer
	namespace string

	mutex sync.Mutex
	story *story
}

// Observe begins to follow a namespace, which must not exist yet.
func (o *Observer) Observe(namespace string) *Subject {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.subjects[namespace] = &Subject{observer: o, namespace: namespace, story: newStory()}
	return o.subjects[namespace]
}

// Close stops following the namespace, so that cleaning it up is not held against it.
func (s *Subject) Close() {
	s.observer.mutex.Lock()
	defer s.observer.mutex.Unlock()
	delete(s.observer.subjects, s.namespace)
}

// String returns the namespace.
func (s *Subject) String() string { return s.namespace }

func read[T any](s *Subject, from func(*story) T) T {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return from(s.story)
}

// Note adds a line to the timeline.
func (s *Subject) Note(format string, args ...any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.story.timeline = append(s.story.timeline, moment{time.Now(), "* " + fmt.Sprintf(format, args...)})
}

// Timeline returns the last events, notes and pod starts, one to a line.
func (s *Subject) Timeline(lines int) string {
	moments := read(s, func(story *story) []moment { return slices.Clone(story.timeline) })
	for _, start := range s.starts() {
		moments = append(moments, moment{start.Time, fmt.Sprintf("node starts pod %s: %s", start.Pod, originOf(start.Labels))})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.time.Compare(b.time) })
	var text strings.Builder
	for _, moment := range moments[max(0, len(moments)-lines):] {
		fmt.Fprintf(&text, "%s %s\n", moment.time.Format("15:04:05.000"), moment.text)
	}
	return text.String()
}

func (s *Subject) starts() []node.Start { return s.observer.node.Starts(s.namespace) }

// storage returns the namespace that was declared for the records.
func (s *Subject) storage() string {
	return cmp.Or(read(s, func(story *story) string { return story.storage }), s.namespace)
}

// History returns the stored revisions, as in "1 superseded, 2 deployed".
func (s *Subject) History() string {
	return read(s, func(story *story) string { return summarize(story.stored()) })
}

// Operations counts the installs, upgrades, rollbacks and uninstalls so far. A claim that may yet be withdrawn is none.
func (s *Subject) Operations() int {
	return read(s, func(story *story) int {
		return len(slices.DeleteFunc(story.operations(), func(o operation) bool { return o.isUnconfirmed() }))
	})
}

// Concluded reports whether the Release with that UID says that it is Ready or Stalled at that generation.
func (s *Subject) Concluded(uid types.UID, generation int64) bool {
	return read(s, func(story *story) bool {
		return story.verdict != "" && story.release.GetUID() == uid && story.release.GetGeneration() == generation
	})
}

// Message returns what the declaration's Ready condition says.
func (s *Subject) Message() string { return s.ready().Message }

// Reason returns the reason of that condition.
func (s *Subject) Reason() string { return s.ready().Reason }

func (s *Subject) ready() metav1.Condition {
	return read(s, func(story *story) metav1.Condition {
		if story.release == nil {
			return metav1.Condition{}
		}
		return conditionOf(story.release, "Ready")
	})
}

// Declared returns the values that are asked for now. It reports false if there is no declaration, or it is being deleted.
func (s *Subject) Declared() (Values, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	declared, stands := s.story.declaredAt(math.MaxUint64)
	return declared.values, stands
}

// ExpectLossOfRecords says that a person is about to delete all the records of a quiet release.
func (s *Subject) ExpectLossOfRecords() {
	s.Note("delete Helm's records")
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.story.revisions[len(s.story.revisions)-1].lost = true
}

// Saw reports whether the declaration with that UID has been seen at that generation, or being deleted if that is 0.
func (s *Subject) Saw(uid types.UID, generation int64) bool {
	return read(s, func(story *story) bool {
		_, deleted := story.deletions[uid]
		current := story.release != nil && story.release.GetUID() == uid
		return deleted || (generation > 0 && current && story.release.GetGeneration() >= generation)
	})
}

// Gone reports whether the Release with that UID has been seen to go.
func (s *Subject) Gone(uid types.UID) bool {
	return read(s, func(story *story) bool {
		_, deleted := story.deletions[uid]
		return deleted && (story.release == nil || story.release.GetUID() != uid)
	})
}

// Silence returns how long nothing has changed.
func (s *Subject) Silence() time.Duration {
	return read(s, func(story *story) time.Duration { return time.Since(story.changed) })
}

// Judge checks all that has been seen, as if nothing more were to happen. It returns nil or Violations.
func (s *Subject) Judge() error {
	starts := s.starts()
	found := read(s, func(story *story) Violations { return story.judge(starts) })
	if len(found) == 0 {
		return nil
	}
	return found
}

// Broken returns nil, or the Violations that no later event can mend.
func (s *Subject) Broken() error {
	if found := read(s, func(story *story) Violations { return slices.Clone(story.broken) }); len(found) > 0 {
		return found
	}
	return nil
}

// AwaitQuiet waits until the watches are up to date and show every promise
// kept. Work in progress looks like a violation, so it returns Violations only
// once they have stood, with no change in the namespace, for as long as patience, or one is past mending.
func (s *Subject) AwaitQuiet(ctx context.Context, patience time.Duration) error {
	for began := time.Now(); ; {
		overdue := s.Broken() != nil || min(time.Since(began), s.Silence()) >= patience
		if overdue || s.seemsQuiet() {
			behind := s.checkCurrent(ctx)
			if err := errors.Join(s.Judge(), behind); err == nil || overdue {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return errors.Join(s.Judge(), ctx.Err())
		case <-time.After(4 * pollInterval):
		}
	}
}

// seemsQuiet judges only the present, which is far cheaper than judging a long history.
func (s *Subject) seemsQuiet() bool {
	starts := s.starts()
	return read(s, func(story *story) bool {
		var found Violations
		story.checkOutcome(&found)
		story.checkLeaks(&found, starts)
		return len(found) == 0
	})
}

// CatchUp waits until the watches are up to date, as they may not be after a restart of the API server.
func (s *Subject) CatchUp(ctx context.Context) (err error) {
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err = s.checkCurrent(ctx) // It says more than the poll's own error.
		return err == nil, nil
	})
	return err
}
