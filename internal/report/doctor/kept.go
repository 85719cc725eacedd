package doctor

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/report/survey"
)

// Kept is an object that no release declares any more, and that Pawl has kept because it holds data.
// It is no Finding, because its command destroys that data.
type Kept struct {
	Subject manifest.Key `json:"subject"`
	Release string       `json:"release"`
	Why     string       `json:"why"`
	Command string       `json:"command"`
}

const parallelLists = 8

// checkKept asks for every kind, since any can own a claim. Few may list them all, so a refusal is no gap.
func (e *examination) checkKept(ctx context.Context, reader *survey.Cluster, report *Report) {
	served, _ := reader.Discovery.ServerPreferredResources() // readServedAPIs reports the groups that do not answer.
	kinds := cluster.StoredKinds(served)
	found, errs := make([][]*manifest.Object, len(kinds)), make([]error, len(kinds))
	var lists errgroup.Group
	lists.SetLimit(parallelLists)
	for i, kind := range kinds {
		lists.Go(func() error {
			found[i], errs[i] = listKept(ctx, reader, kind, e.Namespace)
			return nil
		})
	}
	_ = lists.Wait() // Each keeps its own error.
	for i, kind := range kinds {
		if errs[i] != nil && !apierrors.IsForbidden(errs[i]) {
			report.miss("Kept objects of the kind "+kind.Kind+survey.Scope(e.Namespace), errs[i])
		}
		for _, live := range found[i] {
			e.checkKeptObject(ctx, live, report)
		}
	}
	slices.SortFunc(report.Kept, func(a, b Kept) int { return a.Subject.Compare(b.Subject) })
}

func listKept(ctx context.Context, reader *survey.Cluster, kind schema.GroupVersionKind, namespace string) (found []*manifest.Object, err error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err = reader.List(ctx, list, func() {
		for i := range list.Items {
			found = append(found, cluster.MetadataObject(kind, &list.Items[i]))
		}
	}, client.InNamespace(namespace), client.HasLabels{engine.KeptLabel})
	return found, client.IgnoreNotFound(err)
}

func (e *examination) checkKeptObject(ctx context.Context, live *manifest.Object, report *Report) {
	key := manifest.KeyOf(live)
	mark, marked := engine.KeptMarkOf(live)
	if !marked || live.GetDeletionTimestamp() != nil || (key.Namespace == "" && !e.covers(mark.Namespace)) {
		return
	}
	declared, err := e.declaredBy(ctx, mark.KeptBy())
	if err != nil {
		report.miss("The release that kept "+key.String(), err)
	} else if !mark.IsTakenUp(live, declared) {
		report.Kept = append(report.Kept, Kept{key, mark.KeptBy().String(), mark.Why, e.Spell(engine.DeleteCommand(key)...)})
	}
}

// declaredBy returns the objects of a release's newest revision, or none if it is not installed.
func (e *examination) declaredBy(ctx context.Context, name manifest.Release) ([]*manifest.Object, error) {
	i := slices.IndexFunc(e.Releases, func(release *survey.Release) bool { return release.Release == name })
	if i < 0 || len(e.Releases[i].History.Live()) == 0 {
		return nil, nil
	}
	record, _, err := e.Releases[i].Read(ctx, e.Releases[i].History.Head())
	if err != nil {
		return nil, err
	}
	declared, _ := manifest.Parse(record.Manifest, "the manifest") // Its error may quote a Secret, and another check reports it.
	return declared, nil
}
