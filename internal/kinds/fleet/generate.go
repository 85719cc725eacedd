package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
)

// errMirrorsBehind ends a pass that a change of a mirror will begin again.
var errMirrorsBehind = errors.New("has not been brought up to date; see the log of the controller whose shard it is in")

// errNotAdmitted ends a pass that a change of the owner or of its namespace's rules will begin again.
var errNotAdmitted = errors.New("the spec is refused, or has not been given its defaults yet")

// maxMirrorWait is how long that may last before it is reported.
const maxMirrorWait = 10 * time.Second

// generate makes an owner's sets match its pin.
func (s *service) generate(ctx context.Context, owner *Owner) (time.Duration, error) {
	if fleet, err := s.presence(ctx); err != nil {
		return 0, err
	} else if fleet.at(owner) != "" {
		s.notes.announce(owner.Namespace)
		return presenceRecheck, s.leaveToFleet(ctx, owner)
	}
	if err := s.passOnConsent(ctx, owner); err != nil {
		return 0, err
	}
	if !owner.DeletionTimestamp.IsZero() {
		return s.finalize(ctx, owner)
	}
	if s.options.refusal(owner) != nil {
		return 0, nil //nolint:nilerr // The status reports it, and trying again cannot help.
	}
	if owner.Paused {
		// A pause must not wait for a repository, nor for a fleet.yaml to be mended.
		if err := s.pauseSets(ctx, owner); err != nil {
			return 0, err
		}
	}
	at, current := pinOf(owner)
	if !current || !controllerutil.ContainsFinalizer(owner.Object, finalizer) {
		return 0, nil
	}
	outcome := &result{pin: at}
	if outcome.err = s.generateAt(ctx, owner, outcome); errors.Is(outcome.err, errNotAdmitted) {
		return 0, nil
	}
	if s.awaitsMirrors(owner, outcome.err) {
		return maxMirrorWait, nil
	}
	if lostRace(outcome.err) || ctx.Err() != nil {
		return 0, outcome.err
	}
	s.notes.write(owner, func(n *note) { n.result = outcome })
	s.notes.announce(owner.Namespace)
	switch {
	case outcome.awaited != "":
		return deletionRecheck, nil
	case outcome.err == nil && len(outcome.problems) > 0:
		return time.Minute, nil // A refusal by the API server, or a name that another shard holds, can pass unseen.
	case errors.Is(outcome.err, s.notes.read(owner).scanErr):
		return 0, nil // The same commit would scan in the same way.
	}
	return 0, outcome.err
}

// awaitsMirrors reports whether a pass ended for want of a mirror, and it is too soon to report that.
func (s *service) awaitsMirrors(owner *Owner, err error) (waits bool) {
	s.notes.write(owner, func(n *note) {
		if !errors.Is(err, errMirrorsBehind) {
			n.behindSince = time.Time{}
			return
		}
		n.behindSince = cmp.Or(n.behindSince, time.Now())
		waits = time.Since(n.behindSince) < maxMirrorWait
	})
	return waits
}

// generateAt reads live only if the caches show something to write.
// Every change to a Cluster or a set brings a pass, and most need no write.
func (s *service) generateAt(ctx context.Context, owner *Owner, outcome *result) error {
	if admitted, err := s.admit(ctx, s.cache, owner); !admitted {
		return cmp.Or(err, errNotAdmitted)
	}
	from, err := owner.gather(ctx, s, outcome.pin)
	if err != nil {
		return err
	}
	s.writers <- struct{}{}
	defer func() { <-s.writers }()

	sets, err := setsOf(ctx, s.cache, owner)
	if err != nil {
		return err
	}
	if err := s.retireBundles(ctx, owner); err != nil {
		return err
	}
	if d, err := s.draft(ctx, s.cache, from, sets, outcome); err != nil || !d.hasWork() {
		return cmp.Or(err, from.empty)
	}
	// The sets are read before what they are made from.
	// If that has changed since, their writes conflict or are followed by another pass.
	if sets, err = s.liveSets(ctx, owner); err != nil {
		return err
	}
	d, err := s.draft(ctx, s.Live, from, sets, outcome)
	if err != nil {
		return err
	}
	return cmp.Or(s.carryOut(ctx, d), from.empty)
}

// carryOut writes a draft that was made from live reads.
func (s *service) carryOut(ctx context.Context, d *draft) error {
	if err := s.markVanished(ctx, d.vanished, d.outcome.pin); err != nil {
		return err
	}
	var narrowed []removal
	for _, c := range d.changes {
		if c.live != nil && c.live.DeletionTimestamp.IsZero() {
			narrowed = append(narrowed, removal{set: c.live, spared: dropped(c.live, c.wanted)})
		}
	}
	if err := s.spare(ctx, d.owner, narrowed); err != nil {
		return err
	}
	for _, c := range d.changes {
		problem, err := s.writeSet(ctx, d.owner, c)
		if err != nil {
			return err
		} else if problem != nil {
			d.stop(c.bundle, problem)
		} else {
			d.accept(c.wanted)
		}
	}
	return s.deleteSets(ctx, d.owner, d.settleRemovals())
}

// liveSets returns an owner's sets as they were at a time when the owner was still as given.
func (s *service) liveSets(ctx context.Context, owner *Owner) ([]*v1alpha1.ReleaseSet, error) {
	sets, err := setsOf(ctx, s.Live, owner)
	if err == nil {
		_, err = s.confirm(ctx, owner)
	}
	return sets, err
}

func setsOf(ctx context.Context, from client.Reader, owner *Owner) (sets []*v1alpha1.ReleaseSet, err error) {
	var list v1alpha1.ReleaseSetList
	err = from.List(ctx, &list, client.InNamespace(owner.Namespace), labelledFor(owner))
	for i := range list.Items {
		if set := &list.Items[i]; belongsTo(set, owner) {
			sets = append(sets, set)
		}
	}
	return sets, err
}

// writeSet returns a problem that stops this bundle, or an error that stops the pass.
func (s *service) writeSet(ctx context.Context, owner *Owner, c change) (problem, err error) {
	wanted, existing := c.wanted, c.live
	switch {
	case existing == nil:
		problem, err = s.createSet(ctx, owner, wanted.DeepCopy())
	case !existing.DeletionTimestamp.IsZero():
		problem = fmt.Errorf("the earlier ReleaseSet %s is still being deleted", wanted.Name)
	default:
		err = swap(ctx, s.Live, existing, func(live *v1alpha1.ReleaseSet) error {
			overwrite(live, wanted)
			return s.Live.Update(ctx, live)
		})
	}
	if generator.IsRefusal(err) {
		problem, err = err, nil
	}
	if problem != nil {
		return bundle.Problem{File: c.bundle.Dir, Message: problem.Error()}, nil
	}
	return nil, err
}

func (s *service) createSet(ctx context.Context, owner *Owner, wanted *v1alpha1.ReleaseSet) (problem, err error) {
	var other v1alpha1.ReleaseSet
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(wanted), &other); apierrors.IsNotFound(err) {
		// No precondition covers a create, so the pin is confirmed as late as can be.
		if _, err := s.confirm(ctx, owner); err != nil {
			return nil, err
		}
		return nil, s.Live.Create(ctx, wanted)
	} else if err != nil {
		return nil, err
	}
	rename := "give the bundle another name in fleet.yaml"
	if owner.Kind == helmOps {
		rename = "give this HelmOp another name"
	}
	switch holder := ownerRefOf(&other); holder {
	case owner.Ref():
		err = edit(ctx, s.Live, &other, func(set *v1alpha1.ReleaseSet) {
			metav1.SetMetaDataLabel(&set.ObjectMeta, holder.Label(), holder.Name)
		})
		return nil, errors.Join(err, errStale)
	case bundle.OwnerRef{}:
		problem = fmt.Errorf("a ReleaseSet named %s exists and is no GitRepo's or HelmOp's; delete it, or %s", wanted.Name, rename)
	default:
		problem = fmt.Errorf("the bundle name %s is taken by %s; %s", wanted.Name, holder, rename)
	}
	return problem, nil
}
