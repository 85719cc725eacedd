package survey

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// readers is how many records are read and held at once.
const readers = 8

// Release is one Helm release.
type Release struct {
	manifest.Release
	Driver records.Driver
	// History is empty if Unreadable says why.
	History    records.History
	Unreadable error
	// Declaration is nil if none was found.
	Declaration *Declaration

	// Labels and Writers, which are field managers, are those of the newest record.
	Labels  map[string]string
	Writers []string

	store *records.Store
}

// Read returns the body of a revision, and its size as it is stored.
func (r *Release) Read(ctx context.Context, entry records.Entry) (*records.Record, int, error) {
	return r.store.Measure(ctx, entry)
}

// Each returns what read makes of each release, in their order. It reads several at once.
func Each[T any](releases []*Release, read func(*Release) T) []T {
	results := make([]T, len(releases))
	var group errgroup.Group
	group.SetLimit(readers)
	for i, release := range releases {
		group.Go(func() error {
			results[i] = read(release)
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return results
}

func (c *Cluster) releases(ctx context.Context, driver records.Driver, namespace string) ([]*Release, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(driver.Kind() + "List"))
	byRelease := map[manifest.Release][]metav1.PartialObjectMetadata{}
	err := c.List(ctx, list, func() {
		for _, record := range list.Items {
			if name := records.ReleaseOf(&record); name != "" {
				release := manifest.Release{Namespace: record.Namespace, Name: name}
				byRelease[release] = append(byRelease[release], record)
			}
		}
	}, client.InNamespace(namespace), client.MatchingLabels{"owner": "helm"})
	if err != nil {
		return nil, err // Part of a history would mislead.
	}
	var found []*Release
	for name, own := range byRelease {
		release := &Release{Release: name, Driver: driver, store: records.NewStore(c.core, c.metadata, records.Location{Driver: driver, Namespace: name.Namespace, Name: name.Name})}
		release.History, release.Unreadable = records.ParseHistory(own)
		if i := slices.IndexFunc(own, func(record metav1.PartialObjectMetadata) bool { return record.UID == release.History.Head().UID }); i >= 0 {
			release.Labels = own[i].Labels
			for _, fields := range own[i].ManagedFields {
				release.Writers = append(release.Writers, fields.Manager)
			}
		}
		found = append(found, release)
	}
	return found, nil
}
