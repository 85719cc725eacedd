package doctor

import (
	"context"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/engine"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report/survey"
)

// LeftoverFinalizer is the check for what a controller leaves if it is removed during a hook.
const LeftoverFinalizer Check = "leftover-finalizer"

// unholdPatch leaves the finalizers of others.
const unholdPatch = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["pawl.dev/outcome"],"labels":{"` + engine.HeldLabel + `":null}}}`

func (e *examination) checkHeld(ctx context.Context, cluster *survey.Cluster, report *Report) {
	for _, kind := range []schema.GroupVersionKind{batchv1.SchemeGroupVersion.WithKind("Job"), corev1.SchemeGroupVersion.WithKind("Pod")} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := cluster.List(ctx, list, func() {
			for i := range list.Items {
				e.checkHeldObject(ctx, cluster, &list.Items[i], report)
			}
		}, client.InNamespace(e.Namespace), client.HasLabels{engine.HeldLabel})
		if err != nil {
			report.miss("Pawl's finalizers on "+kind.Kind+"s"+survey.Scope(e.Namespace), err)
		}
	}
}

func (e *examination) checkHeldObject(ctx context.Context, cluster *survey.Cluster, held *manifest.Object, report *Report) {
	at, known := engine.HolderOf(held)
	if !known {
		return
	}
	// The survey's history is older than the object, and may lack the operation that made it.
	history, err := readHistory(ctx, cluster, at)
	if err != nil {
		report.miss("The release that holds "+manifest.KeyOf(held).String(), err)
	} else if engine.HeldInVain(held, history) {
		report.add(Finding{
			LeftoverFinalizer, manifest.KeyOf(held),
			fmt.Sprintf("It has Pawl's finalizer from an operation of release %s/%s that is over. Until that is removed, neither it nor its namespace can be deleted.", at.Namespace, at.Name),
			"Remove the finalizer.", []string{e.Spell("kubectl", "patch", strings.ToLower(held.GetKind()), held.GetName(), "-n", held.GetNamespace(), "-p", unholdPatch)},
		})
	}
}

func readHistory(ctx context.Context, cluster *survey.Cluster, at records.Location) (records.History, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(at.Driver.Kind() + "List"))
	var secrets []metav1.PartialObjectMetadata
	err := cluster.List(ctx, list, func() { secrets = append(secrets, list.Items...) }, client.InNamespace(at.Namespace), client.MatchingLabels{"owner": "helm", "name": at.Name})
	if err != nil {
		return nil, err
	}
	return records.ParseHistory(secrets)
}
