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

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/remedy"
)

// errMirrorsBehind ends a pass that a change of a mirror will begin again.
var errMirrorsBehind = errors.New("has not been brought up to date; see the log of the controller whose shard it is in")

// errNotAdmitted ends a pass that a change of the GitRepo or of its namespace's rules will begin again.
var errNotAdmitted = errors.New("the GitRepo is refused, or has not been given its defaults yet")

// maxMirrorWait is how long that may last before it is reported.
const maxMirrorWait = 10 * time.Second

// generate makes a GitRepo's sets match its pinned commit.
func (s *service) generate(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	repo, err := s.cachedRepo(ctx, key)
	if repo == nil {
		return 0, err
	}
	if fleet, err := s.presence(ctx); err != nil {
		return 0, err
	} else if fleet.at(repo) != "" {
		s.notes.announce(repo.Namespace)
		return presenceRecheck, s.leaveToFleet(ctx, repo)
	}
	if err := s.passOnConsent(ctx, repo); err != nil {
		return 0, err
	}
	if !repo.DeletionTimestamp.IsZero() {
		return s.finalize(ctx, repo)
	}
	if s.options.refusal(repo) != nil {
		return 0, nil //nolint:nilerr // The status reports it, and trying again cannot help.
	}
	if repo.Spec.Paused {
		// A pause must not wait for a repository, nor for a fleet.yaml to be mended.
		if err := s.pauseSets(ctx, repo); err != nil {
			return 0, err
		}
	}
	at, current := pinOf(repo)
	if !current || !controllerutil.ContainsFinalizer(repo, finalizer) {
		return 0, nil
	}
	outcome := &result{pin: at}
	if outcome.err = s.generateAt(ctx, repo, outcome); errors.Is(outcome.err, errNotAdmitted) {
		return 0, nil
	}
	if s.awaitsMirrors(repo, outcome.err) {
		return maxMirrorWait, nil
	}
	if lostRace(outcome.err) || ctx.Err() != nil {
		return 0, outcome.err
	}
	s.notes.write(repo, func(n *note) { n.result = outcome })
	s.notes.announce(repo.Namespace)
	switch {
	case outcome.awaited != "":
		return deletionRecheck, nil
	case outcome.err == nil && len(outcome.problems) > 0:
		return time.Minute, nil // A refusal by the API server, or a name that another shard holds, can pass unseen.
	case errors.Is(outcome.err, s.notes.read(repo).scanErr):
		return 0, nil // The same commit would scan in the same way.
	}
	return 0, outcome.err
}

// awaitsMirrors reports whether a pass ended for want of a mirror, and it is too soon to report that.
func (s *service) awaitsMirrors(repo *fleetv1.GitRepo, err error) (waits bool) {
	s.notes.write(repo, func(n *note) {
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
func (s *service) generateAt(ctx context.Context, repo *fleetv1.GitRepo, outcome *result) error {
	if _, err := admittedBy(ctx, s.cache, repo); err != nil {
		return err
	}
	from, err := s.gather(ctx, repo, outcome.pin)
	if err != nil {
		return err
	}
	s.writers <- struct{}{}
	defer func() { <-s.writers }()

	sets, err := setsOf(ctx, s.cache, repo)
	if err != nil {
		return err
	}
	if err := s.retireBundles(ctx, repo); err != nil {
		return err
	}
	if d, err := s.draft(ctx, s.cache, from, sets, outcome); err != nil || !d.hasWork() {
		return cmp.Or(err, from.empty)
	}
	// The sets are read before what they are made from.
	// If that has changed since, their writes conflict or are followed by another pass.
	if sets, err = s.liveSets(ctx, repo); err != nil {
		return err
	}
	d, err := s.draft(ctx, s.Live, from, sets, outcome)
	if err != nil {
		return err
	}
	return cmp.Or(s.carryOut(ctx, d), from.empty)
}

func admittedBy(ctx context.Context, from client.Reader, repo *fleetv1.GitRepo) (rules, error) {
	limits, err := readRules(ctx, from, repo.Namespace)
	if err == nil && !limits.admits(repo.Spec) {
		err = errNotAdmitted
	}
	return limits, err
}

// gather reads the repository and the Secrets.
func (s *service) gather(ctx context.Context, repo *fleetv1.GitRepo, at pin) (from inputs, err error) {
	access, err := s.gitAccess(ctx, repo)
	if err != nil {
		return from, err
	}
	from.repo, from.gitSecret = repo, access.secret
	if from.bundles, err = s.scan(ctx, repo, access, at); errors.Is(err, bundle.ErrNoBundles) {
		from.empty = err
	} else if err != nil {
		return from, err
	}
	if access.added {
		if from.gitSecret, err = s.deriveSecret(ctx, repo, "git", access.entries); err != nil {
			return from, err
		}
	}
	from.charts, err = s.chartAccesses(ctx, repo)
	return from, err
}

// carryOut writes a draft that was made from live reads.
func (s *service) carryOut(ctx context.Context, d *draft) error {
	if err := s.markVanished(ctx, d.vanished, d.outcome.pin); err != nil {
		return err
	}
	var narrowed []removal
	for _, c := range d.changes {
		if c.live != nil && c.live.DeletionTimestamp.IsZero() {
			narrowed = append(narrowed, removal{c.live, dropped(c.live, c.wanted)})
		}
	}
	if err := s.spare(ctx, d.repo, narrowed); err != nil {
		return err
	}
	for _, c := range d.changes {
		problem, err := s.writeSet(ctx, d.repo, c)
		if err != nil {
			return err
		} else if problem != nil {
			d.stop(c.bundle, problem)
		} else {
			d.accept(c.wanted)
		}
	}
	return s.deleteSets(ctx, d.repo, d.settleRemovals())
}

// scan reads a commit's bundles once for each generation.
func (s *service) scan(ctx context.Context, repo *fleetv1.GitRepo, access gitAccess, at pin) ([]bundle.Bundle, error) {
	at.Refresh = ""
	if last := s.notes.read(repo); last.scanned == at {
		return last.bundles, last.scanErr
	}
	files, err := s.Fetcher.Checkout(ctx, sourceOf(repo.Spec), access.credentials, at.Commit)
	if err != nil {
		return nil, remedy.FleetGit.Error(err)
	}
	bundles, err := bundle.Discover(files, repo)
	s.notes.write(repo, func(n *note) { n.scanned, n.bundles, n.scanErr = at, bundles, err })
	return bundles, err
}

// liveSets returns a GitRepo's sets as they were at a time when the GitRepo was still as given.
func (s *service) liveSets(ctx context.Context, repo *fleetv1.GitRepo) ([]*v1alpha1.ReleaseSet, error) {
	sets, err := setsOf(ctx, s.Live, repo)
	if err == nil {
		_, err = s.confirm(ctx, repo)
	}
	return sets, err
}

func setsOf(ctx context.Context, from client.Reader, repo *fleetv1.GitRepo) (sets []*v1alpha1.ReleaseSet, err error) {
	var list v1alpha1.ReleaseSetList
	err = from.List(ctx, &list, client.InNamespace(repo.Namespace), labelledFor(repo))
	for i := range list.Items {
		if set := &list.Items[i]; belongsTo(set, repo) {
			sets = append(sets, set)
		}
	}
	return sets, err
}

// writeSet returns a problem that stops this bundle, or an error that stops the pass.
func (s *service) writeSet(ctx context.Context, repo *fleetv1.GitRepo, c change) (problem, err error) {
	wanted, existing := c.wanted, c.live
	switch {
	case existing == nil:
		problem, err = s.createSet(ctx, repo, wanted.DeepCopy())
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
		return fmt.Errorf("%s: %w", wanted.Annotations[bundle.DirAnnotation], problem), nil
	}
	return nil, err
}

func (s *service) createSet(ctx context.Context, repo *fleetv1.GitRepo, wanted *v1alpha1.ReleaseSet) (problem, err error) {
	var other v1alpha1.ReleaseSet
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(wanted), &other); apierrors.IsNotFound(err) {
		// No precondition covers a create, so the pin is confirmed as late as can be.
		if _, err := s.confirm(ctx, repo); err != nil {
			return nil, err
		}
		return nil, s.Live.Create(ctx, wanted)
	} else if err != nil {
		return nil, err
	}
	switch owner := repoOf(&other); owner {
	case repo.Name:
		err = edit(ctx, s.Live, &other, func(set *v1alpha1.ReleaseSet) {
			metav1.SetMetaDataLabel(&set.ObjectMeta, bundle.RepoLabel, repo.Name)
		})
		return nil, errors.Join(err, errStale)
	case "":
		problem = fmt.Errorf("a ReleaseSet named %s exists and is no GitRepo's; "+
			"delete it, or give the bundle another name in fleet.yaml", wanted.Name)
	default:
		problem = fmt.Errorf("the bundle name %s is taken by GitRepo %s; give one of them another name in fleet.yaml",
			wanted.Name, owner)
	}
	return problem, nil
}
