// Package generator holds what is common to the controllers that only write other declarations.
// Each is started with [Shared] by its entry in package apis, and describes its objects with a [Kind].
package generator

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release/records"
)

// Shared is what a generator has in common with the engine.
type Shared struct {
	// Live has the controller's rights and no cache.
	Live client.Client
	// Cluster is the one that holds the declarations. It can act as any of its service accounts.
	Cluster  *cluster.Cluster
	Fetcher  *source.Fetcher
	Renderer *render.Pool
	Trust    kinds.Trust
	// Shard selects the objects that this controller serves. The manager's cache applies it only to declarations.
	Shard labels.Selector
	Log   *slog.Logger

	// These are set for an expansion, which reads Secrets with its caller's rights.
	secrets       client.Reader
	noLocalAccess bool
}

// MayUseMachine reports whether the declarations of a namespace may name the files and addresses of the machine that Pawl runs on.
func (s Shared) MayUseMachine(namespace string) bool {
	return !s.noLocalAccess && slices.Contains(s.Trust.Namespaces, namespace)
}

// SecretData reads a Secret with an account's rights.
func (s Shared) SecretData(ctx context.Context, account cluster.Account, namespace, name string) (map[string][]byte, error) {
	if s.secrets != nil {
		var secret corev1.Secret
		err := s.secrets.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
		return secret.Data, err
	}
	reader, err := s.Cluster.As(account)
	if err != nil {
		return nil, err
	}
	secret, err := reader.Core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

// Kind is a kind of object that declares several releases.
type Kind struct {
	Name      string
	NewObject func() client.Object
	NewList   func() client.ObjectList
	// Standing reads an object's status, and does not change the object.
	Standing func(client.Object) Standing
}

// Standing is how far the releases of such an object have come.
type Standing struct {
	State  kinds.State
	Reason string
	// PollFailing is set while its source cannot be asked for a newer version.
	PollFailing bool
	// These count its releases.
	Desired, Ready, Failed, Drifted, Unhealthy int
}

// Shorten fits a message for a status: it keeps the first limit bytes, and marks a cut.
func Shorten(message string, limit int) string {
	if len(message) > limit {
		message = message[:limit] + "…"
	}
	// Otherwise it would read back differently, and be written on each pass.
	return strings.ToValidUTF8(message, "")
}

// IsRefusal reports whether the API server would answer the same write in the same way again.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// ClusterDigest covers what templates read of a Cluster. It is the value of an entry in a set's awaitClusters.
func ClusterDigest(cluster *v1alpha1.Cluster) string {
	// An empty map and an absent one are the same.
	read := struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Values      values.Values     `json:"values,omitempty"`
	}{Labels: cluster.Labels, Annotations: cluster.Annotations}
	if cluster.Spec.Values != nil {
		_ = json.Unmarshal(cluster.Spec.Values.Raw, &read.Values) // What is no map fails every template.
	}
	text, _ := json.Marshal(read) // It came from JSON.
	return string(records.DigestOf(string(text))[:12])
}

// ReportPause is the least time between two reports of progress on so many clusters. A report looks at them all,
// so one for each step of a rollout would cost the square of their number.
func ReportPause(clusters int) time.Duration { return time.Duration(clusters) * 2 * time.Millisecond }

// Queue holds the objects that are due for a pass.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options has a pass that failed run again after a delay, which doubles from first to longest.
func Options(workers int, first, longest time.Duration) controller.Options {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](first, longest)
	return controller.Options{MaxConcurrentReconciles: workers, RateLimiter: limiter}
}

// WakeAfter wakes what a change affects once a delay has passed, so that changes that come together cost one pass.
func WakeAfter(delay time.Duration, affects func(changed client.Object) []client.ObjectKey) handler.EventHandler {
	wake := func(queue Queue, versions ...client.Object) {
		for _, changed := range versions {
			for _, key := range affects(changed) {
				queue.AddAfter(reconcile.Request{NamespacedName: key}, delay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue Queue) { wake(queue, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue Queue) { wake(queue, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue Queue) { wake(queue, e.Object) },
	}
}
