package observer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// story is all that has been seen in one namespace. Each kind arrives in order,
// but kinds overtake one another, so facts that span kinds are left to judge.
type story struct {
	live map[string]*object
	// release is the newest declaration that exists.
	release *object
	// verdict is that of release, kept because it is polled for.
	verdict string
	// storage is the namespace that the declarations name for the records, if they name one.
	storage string
	// declarations are the distinct things that were asked for, oldest first.
	declarations []declaration
	// deletions says when each Release was first marked as deleted.
	deletions map[types.UID]instant
	// wantedBack holds the rollbacks that were asked for: the revision to go back to, by the record to leave.
	wantedBack map[types.UID]string
	// revisions are in order of creation, and leave out withdrawn claims.
	revisions []*revision
	// values lists, for each object that has been updated, the values that it has had.
	values map[types.UID][]origin
	// appeared holds every origin that an object has had.
	appeared map[origin]bool
	// left says when an object of each origin was first deleted.
	left map[origin]instant
	data data
	// mended is when a gauge first became healthy.
	mended instant
	// broken holds the violations that one event was enough to show.
	broken   Violations
	timeline []moment
	changed  time.Time
}

type declaration struct {
	at   instant
	name string
	// line is the UID that it had before any rename.
	uid, line       types.UID
	values          Values
	force           string
	test, rollsBack bool
	// cleansUp is set if a failed upgrade deletes what it has added.
	cleansUp, keepsHistory bool
	// renames is set if it asks, under a new name, for what an existing declaration does.
	renames bool
}

type moment struct {
	time time.Time
	text string
}

func newStory() *story {
	return &story{
		live: map[string]*object{}, deletions: map[types.UID]instant{}, values: map[types.UID][]origin{},
		appeared: map[origin]bool{}, left: map[origin]instant{},
		wantedBack: map[types.UID]string{}, data: data{born: map[types.UID]instant{}},
	}
}

func (s *story) liveOf(kind string) []*object {
	return slices.DeleteFunc(slices.Collect(maps.Values(s.live)), func(live *object) bool { return live.GetKind() != kind })
}

// take notes the new state of an object, or its last one if it is gone.
func (s *story) take(now *object, gone bool) {
	name := nameOf(now)
	before := s.live[name]
	if !gone && before != nil && instantOf(before) == instantOf(now) {
		return
	}
	if s.live[name] = now; gone {
		delete(s.live, name)
	}
	leaving := gone || now.GetDeletionTimestamp() != nil
	var detail string
	switch {
	case isDeclaration(now.GetKind()):
		detail = s.takeRelease(now, leaving)
		if s.release, s.verdict = s.newestDeclaration(), ""; s.release != nil {
			s.verdict = verdictOf(s.release)
		}
	case isRecord(now):
		detail = s.takeRecord(now, gone)
	default:
		detail = s.takeObject(before, now, leaving)
	}
	verb := "changed"
	switch {
	case gone:
		verb = "gone"
	case before == nil:
		verb = "created"
	case leaving:
		verb = "terminating"
	}
	s.changed = time.Now()
	line := fmt.Sprintf("@%d %s [%.8s] %s: %s", instantOf(now), name, now.GetUID(), verb, detail)
	s.timeline = append(s.timeline, moment{s.changed, line})
}

func (s *story) takeRelease(now *object, leaving bool) string {
	if _, known := s.deletions[now.GetUID()]; leaving && !known {
		s.deletions[now.GetUID()] = instantOf(now)
	}
	declared := declaration{
		at: instantOf(now), name: nameOf(now), uid: now.GetUID(), line: now.GetUID(),
		force: now.GetAnnotations()["pawl.dev/force"],
		test:  field(now, "spec", "test") == true, rollsBack: text(now, "spec", "onFailure", "action") == "Rollback",
	}
	values, _ := field(now, "spec", "values").(map[string]any)
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(values, &declared.values)
	switch now.GetKind() {
	case Charts.Kind:
		declared.rollsBack, err = true, json.Unmarshal([]byte(text(now, "spec", "values")), &declared.values)
	case HelmReleases.Kind:
		declared.test, s.storage = field(now, "spec", "test", "enable") == true, text(now, "spec", "storageNamespace")
		declared.rollsBack = field(now, "spec", "upgrade", "remediation", "remediateLastFailure") == true
		declared.cleansUp = field(now, "spec", "upgrade", "cleanupOnFail") == true
		declared.keepsHistory = field(now, "spec", "uninstall", "keepHistory") == true
	}
	if err != nil {
		s.broken.add(AsDeclared, "the values are not the chart's: %v", err)
	}
	if s.declare(declared); s.declarations[len(s.declarations)-1].uid == now.GetUID() {
		s.data.takeConsent(now)
	}
	if to, from, asked := strings.Cut(now.GetAnnotations()["pawl.dev/rollback"], "@"); asked {
		s.wantedBack[types.UID(from)] = to
	}
	ready := conditionOf(now, "Ready")
	return fmt.Sprintf("generation %d, value %s, finalizers %v, %s: %s",
		now.GetGeneration(), declared.values.Value, now.GetFinalizers(), ready.Reason, ready.Message)
}

// declare adds a declaration, unless its object has asked for the same before.
func (s *story) declare(declared declaration) {
	earlier, known := s.lastDeclaration(declared.uid)
	if !known && s.release != nil && nameOf(s.release) != declared.name {
		earlier, _ = s.lastDeclaration(s.release.GetUID())
	}
	same := earlier.values == declared.values && earlier.force == declared.force
	if known && same {
		return
	}
	declared.line, declared.renames = cmp.Or(earlier.line, declared.line), same && earlier.line != ""
	s.declarations = append(s.declarations, declared)
}

func (s *story) lastDeclaration(uid types.UID) (declaration, bool) {
	for _, declared := range slices.Backward(s.declarations) {
		if declared.uid == uid {
			return declared, true
		}
	}
	return declaration{}, false
}

func (s *story) newestDeclaration() *object {
	for _, declared := range slices.Backward(s.declarations) {
		if live := s.live[declared.name]; live != nil {
			return live
		}
	}
	return nil
}

func (s *story) takeObject(before, now *object, leaving bool) string {
	from := originOf(now.GetLabels())
	if s.appeared[from] = true; leaving {
		s.left[from] = cmp.Or(s.left[from], instantOf(now))
	}
	if before != nil {
		if was := originOf(before.GetLabels()); was != from {
			if s.values[now.GetUID()] == nil {
				s.values[now.GetUID()] = []origin{was}
			}
			s.values[now.GetUID()] = append(s.values[now.GetUID()], from)
		}
		if !isHeldBack(before) && isHeldBack(now) {
			s.broken.add(StartsOnce, "%s was suspended after it had started, so its pod would run again", nameOf(now))
		}
	}
	if now.GetKind() == gauges.name && conditionOf(now, "Ready").Status == metav1.ConditionTrue {
		s.mended = cmp.Or(s.mended, instantOf(now))
	}
	s.data.take(before, now, leaving)
	words := []string{from.value, text(now, "status", "phase")}
	if isMarkedKept(now) {
		words = append(words, "kept")
	}
	if isHeldBack(now) {
		words = append(words, "held back")
	}
	for _, outcome := range []string{"Complete", "Failed"} {
		if conditionOf(now, outcome).Status == metav1.ConditionTrue {
			words = append(words, outcome)
		}
	}
	return strings.Join(strings.Fields(strings.Join(append(words, now.GetFinalizers()...), " ")), " ")
}

// isHeldBack reports whether a Job is suspended or a Pod is gated.
func isHeldBack(live *object) bool {
	return runsPods(live) && (field(live, "spec", "suspend") == true || field(live, "spec", "schedulingGates") != nil)
}

func conditionOf(live *object, conditionType string) metav1.Condition {
	conditions, _ := field(live, "status", "conditions").([]any)
	for _, item := range conditions {
		if fields, _ := item.(map[string]any); fields["type"] == conditionType {
			var found metav1.Condition
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &found) // The API server has validated it.
			return found
		}
	}
	return metav1.Condition{}
}

// verdictOf returns Ready or Stalled if a Release reports that of its present generation, and otherwise "".
// A conflict is no verdict, since a renamed Release has one until the old name has gone.
func verdictOf(release *object) string {
	if conditionOf(release, "Ready").Reason == "ReleaseConflict" {
		return ""
	}
	for _, verdict := range []string{"Ready", "Stalled"} {
		found := conditionOf(release, verdict)
		if found.Status == metav1.ConditionTrue && found.ObservedGeneration == release.GetGeneration() {
			return verdict
		}
	}
	return ""
}

// stored returns the revisions whose records exist, lowest first.
func (s *story) stored() []*revision {
	stored := slices.DeleteFunc(slices.Clone(s.revisions), func(r *revision) bool { return r.removed != 0 })
	slices.SortFunc(stored, func(a, b *revision) int { return cmp.Compare(a.Version, b.Version) })
	return stored
}

func summarize(revisions []*revision) string {
	parts := make([]string, len(revisions))
	for i, r := range revisions {
		parts[i] = fmt.Sprint(r.Version, " ", r.Info.Status)
	}
	return strings.Join(parts, ", ")
}
