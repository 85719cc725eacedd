package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

const (
	// pinAnnotation holds a GitRepo's pin.
	pinAnnotation = "pawl.dev/pin"
	// finalizer holds a GitRepo until its sets are gone.
	finalizer = "pawl.dev/delete-release-sets"
)

// pin is the commit that a GitRepo's sets come from. Each new generation is pinned anew before it
// has any effect, so a forced sync and the commit that it finds are one change.
type pin struct {
	Commit     string    `json:"commit"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// Refresh is the last refresh token that was followed.
	Refresh string `json:"refresh,omitempty"`
}

// pinOf returns a GitRepo's pin, and whether it is for the present spec.
func pinOf(repo *fleetv1.GitRepo) (stored pin, current bool) {
	err := json.Unmarshal([]byte(repo.Annotations[pinAnnotation]), &stored)
	return stored, err == nil && stored.UID == repo.UID && stored.Generation == repo.Generation
}

func pinAt(repo *fleetv1.GitRepo, commit string) pin {
	return pin{Commit: commit, UID: repo.UID, Generation: repo.Generation, Refresh: repo.Annotations[v1alpha1.RefreshAnnotation]}
}

// poll keeps a GitRepo pinned to the commit that its branch or revision names.
func (s *service) poll(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	repo, err := s.cachedRepo(ctx, key)
	if repo == nil || !repo.DeletionTimestamp.IsZero() || s.options.refusal(repo) != nil {
		return 0, err
	}
	if fleet, err := s.presence(ctx); err != nil || fleet.at(repo) != "" {
		return presenceRecheck, err
	}
	if admitted, err := s.admit(ctx, s.cache, repo); !admitted {
		return 0, err
	}
	interval, last := intervalOf(repo.Spec), s.notes.read(repo)
	stored, _ := pinOf(repo)
	upToDate := stored == pinAt(repo, stored.Commit) && controllerutil.ContainsFinalizer(repo, finalizer)
	if upToDate && last.pollErr == nil {
		if repo.Spec.DisablePolling {
			return 0, nil
		}
		if left := interval - time.Since(last.polledAt); left > 0 {
			return left, nil
		}
	}
	began := time.Now()
	if !upToDate || (!repo.Spec.DisablePolling && s.mayHaveMoved(ctx, repo, stored.Commit, interval/2)) {
		if err = s.repin(ctx, repo, last.polled != pinAt(repo, "")); lostRace(err) || ctx.Err() != nil {
			return 0, err
		}
	}
	s.notes.write(repo, func(n *note) { n.polled, n.polledAt, n.pollErr = pinAt(repo, ""), began, err })
	if err != nil || last.pollErr != nil {
		s.notes.announce(repo.Namespace)
	}
	if err != nil {
		return min(interval, defaultInterval), nil //nolint:nilerr // The status reports it, and the next poll tries again.
	}
	return interval, nil
}

// mayHaveMoved accepts a recent answer, so that the GitRepos of one repository share their requests.
func (s *service) mayHaveMoved(ctx context.Context, repo *fleetv1.GitRepo, from string, maxAge time.Duration) bool {
	access, err := s.gitAccess(ctx, repo)
	if err != nil {
		return true
	}
	commit, err := s.Fetcher.Resolve(ctx, sourceOf(repo.Spec), access.credentials, maxAge)
	return err != nil || commit != from
}

// repin reads the pin, then asks the server, then swaps. So whichever replica wins has the later answer.
// The first try for a spec or a refresh token does not wait for the repository's backoff.
func (s *service) repin(ctx context.Context, cached *fleetv1.GitRepo, first bool) error {
	repo, err := s.confirm(ctx, cached)
	if err != nil {
		return err
	}
	if admitted, err := s.admit(ctx, s.Live, repo); !admitted {
		return cmp.Or(err, errStale)
	}
	since := time.Now()
	access, err := s.gitAccess(ctx, repo)
	if err != nil {
		return err
	}
	if first {
		access.credentials = access.credentials.Hurried(since)
	}
	commit, err := s.Fetcher.ResolveSince(ctx, sourceOf(repo.Spec), access.credentials, since)
	if fault.ReasonOf(err) == source.ReasonChartNotFound && shortHash.MatchString(repo.Spec.Revision) {
		return fmt.Errorf("spec.revision %s is not a tag; if it is a commit, write all 40 digits", repo.Spec.Revision)
	} else if err != nil {
		return remedy.FleetGit.Error(err)
	}
	found := pinAt(repo, commit)
	if stored, _ := pinOf(repo); stored == found && controllerutil.ContainsFinalizer(repo, finalizer) {
		return nil
	}
	text, _ := json.Marshal(found) // Strings and a number always encode.
	return edit(ctx, s.Live, repo, func(repo *fleetv1.GitRepo) {
		metav1.SetMetaDataAnnotation(&repo.ObjectMeta, pinAnnotation, string(text))
		controllerutil.AddFinalizer(repo, finalizer)
	})
}

// confirm reads a GitRepo live, and returns errStale unless it declares what the cached one does.
func (s *service) confirm(ctx context.Context, cached *fleetv1.GitRepo) (*fleetv1.GitRepo, error) {
	repo, err := readOrNil[fleetv1.GitRepo](ctx, s.Live, client.ObjectKeyFromObject(cached))
	if err == nil && (repo == nil || !sameDeclaration(cached, repo)) {
		err = errStale
	}
	return repo, err
}
