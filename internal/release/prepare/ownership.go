package prepare

import (
	"cmp"
	"context"
	"slices"
	"sync"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

// checkOwnership refuses to take an object from someone else. Those that the
// release already lists may have lost their marks, but not gained another release's.
func (c *checker) checkOwnership(ctx context.Context, listed map[manifest.Key]bool, past *CRDHistory) error {
	earlierHooks := sync.OnceValues(func() (map[manifest.Key]bool, error) { return c.earlierHooks(ctx) })
	for _, live := range c.draft.Seen {
		if live == nil || c.policy().Options.TakeOwnership {
			continue
		}
		var owned bool
		var err error
		switch key, owner := manifest.KeyOf(live), mark.OwnerOf(live); {
		case owner.Name != "" || listed[key]:
			owned = owner.Name == "" || owner == c.Intent.Release
		case manifest.IsCRD(live):
			owned, err = past.owns(ctx, live)
		default:
			var hooks map[manifest.Key]bool
			hooks, err = earlierHooks()
			isItem, wasHook := hooks[key]
			owned = isItem || (wasHook && mark.IsHook(live))
		}
		if !owned {
			return cmp.Or(err, mark.OwnershipConflict(live))
		}
	}
	return nil
}

// earlierHooks lists the hooks of all revisions, since Helm leaves no mark on those that it creates. The items of
// a list do not even show that they are hooks, so it says of each hook whether it is such an item, and has been created.
func (c *checker) earlierHooks(ctx context.Context) (map[manifest.Key]bool, error) {
	hooks := map[manifest.Key]bool{}
	for _, entry := range slices.Backward(c.History) {
		revision, err := c.LoadRevision(ctx, entry)
		if fault.IsPermanent(err) {
			continue // What cannot be read vouches for nothing.
		}
		if err == nil {
			err = c.Place(ctx, revision.HookObjects()...)
		}
		if err != nil {
			return nil, err
		}
		for _, hook := range revision.Hooks {
			if hook.LastRun.Phase == "" {
				continue // It never ran, so an object of its name is another's.
			}
			key := manifest.KeyOf(hook.Object)
			isCreatedItem := hook.Kind != key.Kind && hook.LastRun.Phase == releasev1.HookPhaseSucceeded
			hooks[key] = hooks[key] || (isCreatedItem && !hook.HasPolicy(releasev1.HookSucceeded))
		}
	}
	return hooks, nil
}

// MakesWay reports whether an object of the manifest replaces live, and does not update it. That is a Job or Pod
// that never started, or has ended as a hook: it would run nothing, and cannot take a new spec.
func MakesWay(live *manifest.Object) bool {
	if !manifest.KeyOf(live).RunsToCompletion() {
		return false
	}
	state, _ := health.Completion(live)
	return mark.IsUnstarted(live) || (mark.IsHook(live) && manifest.ReleaseOf(live).Name == "" && state != health.Progressing)
}

// RetriesJob reports whether live is a failed Job that the operation, which follows before, replaces.
// If it stayed in place, it would fail each retry without running.
func (d *DesiredState) RetriesJob(live *manifest.Object, before records.History) bool {
	if manifest.KindOf(live) != manifest.Job || !d.operation.Options.WaitForJobs || d.operation.Verb == records.Rollback {
		return false
	}
	state, _ := health.Completion(live)
	return state == health.Failed && manifest.ReleaseOf(live) == d.Intent.Release &&
		slices.ContainsFunc(before.Live(), func(entry records.Entry) bool { return entry.Status == records.Failed })
}
