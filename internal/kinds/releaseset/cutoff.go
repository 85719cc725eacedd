package releaseset

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
)

// writtenAnnotation holds the time at which a staged rollout wrote a Release, unless its cluster was known to be out of reach.
const writtenAnnotation = "pawl.dev/set-written"

func isStaged(policy v1alpha1.Rollout) bool {
	return len(policy.Waves) > 0 || policy.MaxUnavailable != nil
}

func writtenAt(release *v1alpha1.Release) time.Time {
	written, _ := time.Parse(time.RFC3339Nano, release.Annotations[writtenAnnotation]) // Without one, it is long ago.
	return written
}

// wasCutOff reports whether a Release's failure is the loss of its cluster.
func wasCutOff(declared *v1alpha1.Release) bool {
	return declared.Annotations[failedAnnotation] == string(release.ReasonClusterUnreachable)
}

// noteReach annotates a Release that is about to be written over existing, which may be nil.
func noteReach(set *v1alpha1.ReleaseSet, release, existing *v1alpha1.Release) {
	if existing != nil {
		if reported, _ := reportedHealth(existing); reported == unreachable {
			// It cannot try this change, which is likely to contain the one that cut it off.
			if wasCutOff(existing) {
				release.Annotations[failedAnnotation] = existing.Annotations[failedAnnotation]
			}
			return
		}
	}
	if isStaged(set.Spec.Rollout) {
		release.Annotations[writtenAnnotation] = time.Now().UTC().Format(time.RFC3339Nano)
	}
}

// findCutOffs counts it as a failure if a cluster was lost after it took a change that others still wait for, since the
// change may be the cause. One that was lost before, or after the rollout had reached all, says nothing against it.
func (s *snapshot) findCutOffs() {
	for _, t := range s.targets {
		if !t.updated && !t.skipped && (s.longestWait.IsZero() || t.waitsSince().Before(s.longestWait)) {
			s.longestWait = t.waitsSince()
		}
	}
	for _, t := range filter(s.targets, (*target).reportsUnreachable) {
		s.judgeCutOff(t)
	}
}

func (t *target) reportsUnreachable() bool {
	return t.release != nil && t.report.Reason == string(release.ReasonClusterUnreachable)
}

func (s *snapshot) judgeCutOff(t *target) {
	// Without the finalizer, no operation has ever begun there.
	tookChange := t.updated && controllerutil.ContainsFinalizer(t.release, v1alpha1.Finalizer)
	othersWait := !s.longestWait.IsZero() && writtenAt(t.release).After(s.longestWait)
	if policy := s.set.Spec.Rollout.OnUnreachable; policy == "" && tookChange && othersWait {
		t.health = failed
	} else if policy == v1alpha1.UnreachableSkip && wasCutOff(t.release) {
		t.health = unreachable
	}
}

// waitsSince returns a time before the change that a target lacks.
func (t *target) waitsSince() time.Time {
	if t.release != nil && writtenAt(t.release).After(t.clusterObject.CreationTimestamp.Time) {
		return writtenAt(t.release)
	}
	return t.clusterObject.CreationTimestamp.Time
}
