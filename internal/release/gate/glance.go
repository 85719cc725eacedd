package gate

import (
	"context"
	"slices"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Glance is cluster.Watcher.Glance.
type Glance func(ctx context.Context, declared *manifest.Object) *manifest.Object

// JudgeAtAGlance is JudgeDue for a release that is being uninstalled, and spares the reads that a watch can answer. A
// delete's precondition catches a stale answer, but only about its own object. So the watch is believed only where
// no verdict rests on another: where nothing contains others, nothing is kept, and nothing lingers.
func (g Gate) JudgeAtAGlance(ctx context.Context, candidates []*manifest.Object, glance Glance) (Verdict, error) {
	if slices.ContainsFunc(candidates, func(object *manifest.Object) bool { return IsContainer(manifest.KindOf(object)) }) {
		return g.JudgeDue(ctx, candidates)
	}
	var glanced, unseen []*manifest.Object
	for _, object := range distinct(candidates) {
		if live := glance(ctx, object); live != nil && g.needsOnlyIdentity(live) {
			glanced = append(glanced, live)
		} else {
			unseen = append(unseen, object)
		}
	}
	owned, err := readOwned(ctx, g.view, unseen)
	if err != nil {
		return Verdict{}, err
	}
	judged, err := g.judgeOwned(ctx, append(owned, glanced...))
	if len(glanced) > 0 && (len(judged.Keep) > 0 || slices.ContainsFunc(owned, judged.Lingers)) {
		return g.JudgeDue(ctx, candidates)
	}
	return judged, err
}

// needsOnlyIdentity is false for the kinds whose content the gate looks at, and for what may be a successor's.
func (g Gate) needsOnlyIdentity(live *manifest.Object) bool {
	return IsRemovable(g.view, live) && live.GetCreationTimestamp().Time.Before(g.view.Intent.Deleted) &&
		manifest.KindOf(live) != manifest.StatefulSet && !isClusterRole(live)
}
