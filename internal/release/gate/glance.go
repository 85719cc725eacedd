package gate

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Glance is cluster.Watcher.Glance.
type Glance func(ctx context.Context, declared *manifest.Object) *manifest.Object

// JudgeAtAGlance is JudgeDue for a release that is being uninstalled, and spares the reads that a watch can answer. A
// delete's precondition catches a stale answer, but only about its own object. So the watch is believed only where
// no object's fate or turn rests on another's: where none may bear on others, is kept, or lingers.
func (g Gate) JudgeAtAGlance(ctx context.Context, candidates []*manifest.Object, glance Glance) (Verdict, error) {
	if slices.ContainsFunc(candidates, mayBearOnOthers) {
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

// mayBearOnOthers is true for what contains other objects, and for the signs of an operator that puts finalizers on them.
func mayBearOnOthers(object *manifest.Object) bool {
	kind := manifest.KindOf(object)
	return IsContainer(kind) || !manifest.IsBuiltIn(kind) || kind.Group == rbacv1.GroupName
}

// needsOnlyIdentity is false for a StatefulSet, whose policy for claims counts, and for what may be a successor's.
func (g Gate) needsOnlyIdentity(live *manifest.Object) bool {
	return IsRemovable(g.view, live) && live.GetCreationTimestamp().Time.Before(g.view.Intent.Deleted) &&
		manifest.KindOf(live) != manifest.StatefulSet
}
