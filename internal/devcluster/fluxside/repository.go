package fluxside

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
)

// Repository stands in for the HelmRepositories of one namespace. It answers the HelmCharts there, whichever source they name.
type Repository struct {
	sources   *Sources
	namespace string

	mutex  sync.Mutex
	charts map[string][]sourcev1.Artifact
}

// NewRepository answers until ctx ends.
func (s *Sources) NewRepository(ctx context.Context, namespace string) *Repository {
	r := &Repository{sources: s, namespace: namespace, charts: map[string][]sourcev1.Artifact{}}
	go wait.UntilWithContext(ctx, r.follow, 100*time.Millisecond)
	return r
}

// Add publishes a version of a chart.
func (r *Repository) Add(ctx context.Context, name, version string, archive []byte) error {
	r.mutex.Lock()
	r.charts[name] = append(r.charts[name], r.sources.Store(version, archive))
	r.mutex.Unlock()
	return r.answerAll(ctx)
}

// Pause leaves all HelmCharts as they are, until resume is called. Add waits meanwhile.
func (r *Repository) Pause() (resume func()) {
	r.mutex.Lock()
	return r.mutex.Unlock
}

// follow returns at the first error, after which a new watch delivers every HelmChart again.
func (r *Repository) follow(ctx context.Context) {
	changes, err := r.sources.client.Watch(ctx, &sourcev1.HelmChartList{}, client.InNamespace(r.namespace))
	if err != nil {
		return
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if change.Type == watch.Error || r.answerAll(ctx) != nil {
			return
		}
	}
}

func (r *Repository) answerAll(ctx context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	list := &sourcev1.HelmChartList{}
	if err := r.sources.client.List(ctx, list, client.InNamespace(r.namespace)); err != nil {
		return err
	}
	for _, chart := range list.Items {
		artifact, status := r.pick(chart.Spec), chart.Status
		ready := meta.FindStatusCondition(status.Conditions, "Ready")
		isAnswered := ready != nil && ready.ObservedGeneration == chart.Generation
		if isAnswered && (artifact == nil || (status.Artifact != nil && *status.Artifact == *artifact)) {
			continue
		}
		trouble := fmt.Sprintf("the repository lacks %s in version %s", chart.Spec.Chart, chart.Spec.Version)
		if err := r.sources.report(ctx, &chart, artifact, trouble); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// pick returns the version that was added last of those that match, or nil.
func (r *Repository) pick(spec sourcev1.HelmChartSpec) (picked *sourcev1.Artifact) {
	wanted, err := semver.NewConstraint(spec.Version)
	for _, artifact := range r.charts[spec.Chart] {
		if err == nil && wanted.Check(semver.MustParse(artifact.Revision)) {
			picked = &artifact
		}
	}
	return picked
}
