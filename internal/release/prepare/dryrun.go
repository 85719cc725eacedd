package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// trial is the dry run of a draft. It stops what is sure to fail, and nothing else.
type trial struct {
	*DesiredState
	draft *Draft
	// existing has the objects of the revisions before.
	existing map[manifest.Key]bool
	services *Services
	// changing are the objects that the operation writes, hooks included.
	changing []*manifest.Object
	// untried are those that can be judged only once the namespace and crds/ are written.
	untried []attempt
}

// attempt is one object to try. live is nil for a new one.
type attempt struct {
	object, live *manifest.Object
	isHook       bool
}

// dryRuns reports whether the API server is to be asked before a revision is claimed.
func dryRuns(intent *release.Intent) bool { return intent.Preflight || intent.RefuseInvalid }

// look finds whether the draft's namespace is missing, and reads its objects. Those of a first install are seldom there,
// so it tries to create them instead: a dry run that passes also shows that the name is free, and that the namespace exists.
func (c *checker) look(ctx context.Context) (accepted map[manifest.Key]bool, err error) {
	draft := c.draft
	// An account that may create but not read would find out too late, and a previewing user's dry run may be none.
	if !dryRuns(c.Intent) || len(c.History) > 0 || c.Intent.IsRestricted() || userReaderOf(c.View) != nil {
		if draft.Namespace, err = c.missingNamespace(ctx); err == nil {
			draft.Seen, err = c.ReadAll(ctx, draft.Objects)
		}
		return nil, err
	}
	state, passed := NewDesiredState(c.View, draft.Revision, draft.Operation), make([]bool, len(draft.Objects))
	first := slices.IndexFunc(draft.Objects, func(object *manifest.Object) bool {
		return object.GetNamespace() == c.Intent.Release.Namespace && isTriedEarly(object)
	})
	if first >= 0 && state.tryCreate(ctx, draft.Objects[first]) == nil {
		passed[first] = true
	} else if draft.Namespace, err = c.missingNamespace(ctx); err != nil {
		return nil, err
	}
	draft.Seen = make([]*manifest.Object, len(draft.Objects))
	err = release.InParallel(len(draft.Objects), func(i int) (err error) {
		object := draft.Objects[i]
		if draft.needsNamespace(object) {
			return nil
		}
		if i != first {
			passed[i] = isTriedEarly(object) && state.tryCreate(ctx, object) == nil
		}
		if !passed[i] {
			draft.Seen[i], err = c.Read(ctx, object)
		}
		return err
	})
	accepted = map[manifest.Key]bool{}
	for i, object := range draft.Objects {
		accepted[manifest.KeyOf(object)] = passed[i]
	}
	return accepted, err
}

// isTriedEarly is false for an object that can be judged only along with others.
func isTriedEarly(object *manifest.Object) bool {
	return !manifest.IsCRD(object) && manifest.IsBuiltIn(manifest.KindOf(object)) && len(addressesOf(object)) == 0
}

func (d *Draft) needsNamespace(object *manifest.Object) bool {
	return d.Namespace != nil && object.GetNamespace() == d.Namespace.GetName()
}

// dryRun has the API server try each new or changed object, and each hook. CRDs go
// first, because the objects of one that is about to change cannot be judged by its old schema.
func (c *checker) dryRun(ctx context.Context, earlier []*manifest.Object, unchanged, accepted map[manifest.Key]bool) error {
	inFolder, err := c.tryCRDs(ctx)
	if err != nil || !dryRuns(c.Intent) {
		return err
	}
	draft := c.draft
	state := NewDesiredState(c.View, draft.Revision, draft.Operation)
	t := &trial{DesiredState: state, draft: draft, existing: manifest.KeysOf(earlier)}
	t.services = state.Services(ctx, earlier, draft.Objects)
	var attempts []attempt
	for i, object := range draft.Objects {
		if key := manifest.KeyOf(object); !draft.LeftCRDs[key] && (draft.Seen[i] == nil || !unchanged[key]) {
			attempts = append(attempts, attempt{object: object, live: draft.Seen[i]})
		}
	}
	for _, hook := range c.dueHooks() {
		attempts = append(attempts, attempt{object: hook, isHook: true})
	}
	templated := map[schema.GroupKind]bool{}
	for _, a := range attempts {
		if t.changing = append(t.changing, a.object); manifest.IsCRD(a.object) {
			templated[manifest.DefinedKind(a.object)] = true
		}
	}
	attempts = slices.DeleteFunc(attempts, func(a attempt) bool {
		kind := manifest.KindOf(a.object)
		if templated[kind] || (!a.isHook && accepted[manifest.KeyOf(a.object)]) {
			return true
		}
		if !inFolder[kind] && !draft.needsNamespace(a.object) {
			return false
		}
		t.untried = append(t.untried, a)
		return true
	})
	draft.trial = t
	return t.tryAll(ctx, attempts)
}

// FinishDryRun tries the objects that needed the namespace or crds/, which must have been written.
func (d *Draft) FinishDryRun(ctx context.Context) error {
	if d.trial == nil {
		return nil
	}
	return d.trial.tryAll(ctx, d.trial.untried)
}

// tryAll begins no attempt after a refusal, since only the first is told of.
func (t *trial) tryAll(ctx context.Context, attempts []attempt) error {
	var first atomic.Int64
	first.Store(int64(len(attempts)))
	return release.InParallel(len(attempts), func(i int) error {
		if int64(i) > first.Load() {
			return nil
		}
		err := t.try(ctx, attempts[i])
		if err != nil {
			first.CompareAndSwap(int64(len(attempts)), int64(i))
		}
		return err
	})
}

func (t *trial) try(ctx context.Context, a attempt) (err error) {
	if a.live == nil {
		err = t.weigh(ctx, a, release.Ignore(t.tryNew(ctx, a), cluster.IsRace))
	} else {
		err = t.Fenced(ctx, t.ConfirmIntent, a.object, a.live, func(live *manifest.Object) error {
			return t.weigh(ctx, a, t.tryUpdate(ctx, a.object, live))
		})
	}
	if err == nil && !a.isHook {
		err = t.weigh(ctx, a, t.services.checkFree(a.object, a.live))
	}
	if err != nil && a.live == nil && fault.ReasonOf(t.Diagnose(err)) != release.ReasonClusterUnavailable {
		return &RefusedAddition{err, t.draft}
	}
	return err
}

// RefusedAddition is the dry run's refusal of a new object or a hook. The draft has passed all other checks, and can be shown.
type RefusedAddition struct {
	error
	Draft *Draft
}

func (r *RefusedAddition) Unwrap() error { return r.error }

// tryNew tries an object whose namespace is yet to come in another, where only its own faults count.
func (t *trial) tryNew(ctx context.Context, a attempt) error {
	var err error
	if a.isHook { // It may replace an object of its name.
		err = t.Cluster.CheckCreate(ctx, a.object)
	}
	if !a.isHook || cluster.IsUnauthorized(err) { // A right to one name serves only an apply.
		err = t.tryCreate(ctx, a.object)
	}
	if cluster.IsNamespaceMissing(err) {
		elsewhere := a.object.DeepCopy()
		elsewhere.SetNamespace(metav1.NamespaceDefault)
		if refusal := t.Cluster.CheckCreate(ctx, elsewhere); cluster.IsInvalid(refusal) {
			return fmt.Errorf("create %s: %w", manifest.KeyOf(a.object), errors.Unwrap(refusal))
		}
	}
	return err
}

func (d *DesiredState) tryCreate(ctx context.Context, object *manifest.Object) error {
	desired, _, err := d.Desired(ctx, object, nil)
	if err == nil {
		_, err = d.Cluster.DryRun(ctx, desired, nil, cluster.ApplyOptions{VerdictOnly: true, OnUnknown: d.CheckUnknown})
	}
	return err
}

func (t *trial) tryUpdate(ctx context.Context, object, live *manifest.Object) error {
	if live == nil || live.GetDeletionTimestamp() != nil || MakesWay(live) || t.RetriesJob(live, t.History) {
		return nil
	}
	desired, takeover, err := t.Desired(ctx, object, live)
	if err != nil {
		return err
	}
	_, err = t.Cluster.DryRun(ctx, desired, live, cluster.ApplyOptions{
		Force: t.operation.Options.ForceConflicts, VerdictOnly: true, Takeover: &takeover, OnUnknown: t.CheckUnknown,
	})
	fields := cluster.ImmutableFields(err)
	switch {
	case fields == nil:
		return err
	case !t.Intent.Preflight || t.hooksMay(ctx, "delete", object.GroupVersionKind()):
		return t.checkSuccessor(ctx, desired, live)
	}
	return t.MayRecreate(ctx, desired, live, fields)
}
