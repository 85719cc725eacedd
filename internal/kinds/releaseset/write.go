package releaseset

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/native"
)

const (
	// maxWrites is how much of one plan is carried out, so that a pause or a newer change is soon noticed.
	maxWrites = 100
	// refusalLifetime is how soon a Release that the API server refused is offered again.
	refusalLifetime = 15 * time.Second
	// failureLifetime is the same for an error that may pass.
	failureLifetime = 2 * time.Second
)

// errStale ends a pass whose view has been overtaken.
var errStale = errors.New("an object changed since it was read")

// hasWork reports whether act would write.
func (s *snapshot) hasWork() bool {
	return len(s.dueLeftovers()) > 0 || len(s.writes()) > 0 || len(s.unmarked()) > 0 || s.hasChores()
}

// hasChores reports whether it would write something that goes through no waves.
func (s *snapshot) hasChores() bool {
	return len(s.outdatedConsents) > 0 || len(s.withOtherWindows()) > 0 || s.departureIsNews || s.wantsFinalizer() != s.hasFinalizer()
}

func (s *snapshot) hasFinalizer() bool {
	return slices.Contains(s.set.Finalizers, v1alpha1.ReleaseSetFinalizer)
}

func (s *snapshot) wantsFinalizer() bool {
	return !s.ending() || (len(s.releases) > 0 && s.hasFinalizer())
}

// act carries out a snapshot, and records its writes in its view.
func (m *memory) act(ctx context.Context, s *snapshot) error {
	if err := m.setFinalizer(ctx, s); err != nil {
		return err
	}
	if s.departureIsNews {
		if err := m.patchSet(ctx, s.view, s.departure.storeOn); err != nil {
			return err
		}
	}
	if len(s.outdatedConsents) > 0 {
		return m.passConsents(ctx, s.view, s.outdatedConsents) // Nothing is deleted before that.
	}
	remover := m.newRemover(ctx, s.view)
	unmarked, writes, leftovers := s.unmarked(), s.writes(), s.dueLeftovers()
	for _, t := range unmarked[:min(len(unmarked), maxWrites)] {
		if err := m.mark(ctx, s, t); err != nil {
			return err
		}
	}
	for _, t := range writes[:min(len(writes), maxWrites)] {
		switch err := m.write(ctx, s.view, t, remover); {
		case fault.IsPermanent(err):
			m.refusals[t.cluster] = refusal{t.digest, err, time.Now().Add(refusalLifetime)}
		case errors.Is(err, errStale):
			return err
		case err != nil:
			// Its wave waits for it, but the rest of that wave need not.
			failure := fault.Transient(reasonWriteFailed, "its Release cannot be written: %w", err)
			m.refusals[t.cluster] = refusal{t.digest, failure, time.Now().Add(failureLifetime)}
			return err
		default:
			delete(m.refusals, t.cluster)
		}
	}
	for _, found := range leftovers[:min(len(leftovers), maxWrites)] {
		if err := remover.remove(ctx, found); err != nil {
			return err
		}
	}
	outdated := s.withOtherWindows()
	for _, t := range outdated[:min(len(outdated), maxWrites)] {
		if err := m.edit(ctx, s.view, s.releases[t.release.Name], t.passWindows); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) passConsents(ctx context.Context, v *view, releases []*v1alpha1.Release) error {
	for _, release := range releases[:min(len(releases), maxWrites)] {
		if err := m.edit(ctx, v, release, func(r *v1alpha1.Release) { passConsent(v.set, r) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) setFinalizer(ctx context.Context, s *snapshot) error {
	if s.wantsFinalizer() == s.hasFinalizer() {
		return nil
	}
	if !s.wantsFinalizer() {
		// Either way, the set is no longer as it was read.
		return cmp.Or(staleIfOvertaken(kinds.DropFinalizers(ctx, m.shared.Live, s.set, v1alpha1.ReleaseSetFinalizer)), errStale)
	}
	return m.patchSet(ctx, s.view, func(set *v1alpha1.ReleaseSet) {
		controllerutil.AddFinalizer(set, v1alpha1.ReleaseSetFinalizer)
	})
}

func (m *memory) patchSet(ctx context.Context, v *view, change func(*v1alpha1.ReleaseSet)) error {
	changed, err := patch(ctx, m.shared.Live, v.set, change)
	if err == nil {
		v.set = changed
	}
	return err
}

func (m *memory) write(ctx context.Context, v *view, t *target, remover *remover) error {
	if t.replaced {
		return m.replace(ctx, v, t, remover)
	}
	var err error
	release := t.build(v.set, t.release)
	if t.release != nil {
		err = m.shared.Live.Update(ctx, release)
	} else if err = m.shared.Live.Create(ctx, release); apierrors.IsAlreadyExists(err) {
		return m.reclaim(ctx, v.set, release)
	} else if apierrors.IsNotFound(err) {
		return err // The CRD is gone, which no new view mends.
	}
	if err != nil {
		return refusedIfInvalid(err)
	}
	v.releases[release.Name], m.baseline.written[release.UID] = release, release.Generation
	m.logFor(v.set).Info("Wrote a Release", "cluster", t.cluster, "generation", release.Generation)
	return nil
}

// replace deletes the old Release first, as the two may have objects in common.
// That cannot be undone, so it makes sure that the rest can follow.
func (m *memory) replace(ctx context.Context, v *view, t *target, remover *remover) error {
	if err := m.shared.Live.Create(ctx, t.build(v.set, nil), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return refusedIfInvalid(err)
	}
	policy, why := t.replacement()
	if t.changesAccess(t.release) {
		return remover.delete(ctx, t.release, policy, why)
	}
	blocker, err := native.FrontEnd{}.Blocker(ctx, m.peers(), asDeleted(t.release), "")
	if err != nil {
		return err
	}
	if blocker != nil {
		return fault.Permanent(reasonDependedOn, "its Release must be replaced, and would be %s", blocker.Message)
	}
	if policy == v1alpha1.DeletionOrphan {
		return remover.delete(ctx, t.release, policy, why)
	}
	return remover.uninstall(ctx, t.release, t.clusterObject, why)
}

// replacement says how and why the Release of a target that is replaced goes.
func (t *target) replacement() (_ v1alpha1.DeletionPolicy, why string) {
	if t.changesAccess(t.release) {
		// It may well be the same cluster, where the next Release takes over what it finds.
		return v1alpha1.DeletionOrphan, "its cluster is reached in another way"
	}
	return t.variant.spec.DeletionPolicy, "its name or namespace has changed"
}

func (m *memory) mark(ctx context.Context, s *snapshot, t *target) error {
	return m.edit(ctx, s.view, t.release, func(r *v1alpha1.Release) {
		if mark := s.soakMark(t); mark != "" {
			r.Annotations[soakAnnotation] = mark
		}
		if delete(r.Annotations, failedAnnotation); t.health == failed {
			r.Annotations[failedAnnotation] = t.report.Reason
		}
	})
}

// edit patches one of a view's Releases, and keeps the result in the view.
func (m *memory) edit(ctx context.Context, v *view, release *v1alpha1.Release, change func(*v1alpha1.Release)) error {
	changed, err := patch(ctx, m.shared.Live, release, change)
	if err == nil {
		v.releases[changed.Name] = changed
	}
	return err
}

// patch returns a changed copy, since read may be a cache's own.
func patch[P client.Object](ctx context.Context, live client.Client, read P, change func(P)) (P, error) {
	changed := read.DeepCopyObject().(P)
	change(changed)
	return changed, staleIfOvertaken(live.Patch(ctx, changed, kinds.LockedMergeFrom(read)))
}

// reclaim looks at what holds a Release's name.
// If that is the set's own, someone may have removed the label that it is listed by.
// One that an earlier set of this name has let go is taken up again.
func (m *memory) reclaim(ctx context.Context, set *v1alpha1.ReleaseSet, release *v1alpha1.Release) error {
	holder := &v1alpha1.Release{}
	if err := m.shared.Live.Get(ctx, client.ObjectKeyFromObject(release), holder); err != nil {
		return staleIfOvertaken(err)
	}
	err := checkHolder(set, holder)
	switch {
	case err != nil:
	case !metav1.IsControlledBy(holder, set):
		_, err = patch(ctx, m.shared.Live, holder, func(r *v1alpha1.Release) {
			r.OwnerReferences = append(r.OwnerReferences, controllerRef(set))
		})
	case holder.Labels[v1alpha1.ReleaseSetLabel] != set.Name:
		_, err = patch(ctx, m.shared.Live, holder, func(r *v1alpha1.Release) {
			metav1.SetMetaDataLabel(&r.ObjectMeta, v1alpha1.ReleaseSetLabel, set.Name)
		})
	}
	return cmp.Or(err, errStale)
}

// checkHolder refuses a Release that has the name of one of a set's, unless the set may take it for its own.
func checkHolder(set *v1alpha1.ReleaseSet, holder *v1alpha1.Release) error {
	labelled, generated := holder.Labels[v1alpha1.ReleaseSetLabel] == set.Name, holder.Annotations[digestAnnotation] != ""
	if metav1.IsControlledBy(holder, set) || (metav1.GetControllerOfNoCopy(holder) == nil && labelled && generated) {
		return nil
	}
	return fault.Permanent(reasonNameTaken,
		"Release %s exists and is not this set's; delete it, with deletionPolicy Orphan to keep it running", holder.Name)
}

func staleIfOvertaken(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	}
	return err
}

func refusedIfInvalid(err error) error {
	if generator.IsRefusal(err) {
		return fault.Permanent(reasonRefused, "the API server refuses its Release: %w", err)
	}
	return staleIfOvertaken(err)
}

func (m *memory) logFor(set *v1alpha1.ReleaseSet) *slog.Logger {
	return m.shared.Log.With("kind", Kind.Name, "namespace", set.Namespace, "name", set.Name)
}
