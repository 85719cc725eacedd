package controller

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// maxEventPrefix leaves room in an event's name for its digest.
const maxEventPrefix = 200

// emit records an event. Its name follows from its content, so that a second
// replica or a repeated pass adds no copy. A lost event loses no work, and is only logged.
func (r *reconciler) emit(ctx context.Context, object client.Object, event release.Event) {
	eventType, level := corev1.EventTypeNormal, slog.LevelInfo
	if event.Warning {
		eventType, level = corev1.EventTypeWarning, slog.LevelWarn
	}
	kind := r.front.Kind()
	log := r.options.Log.With("kind", kind.Kind, "namespace", object.GetNamespace(), "name", object.GetName())
	log.Log(ctx, level, string(event.Reason), "message", event.Message)

	digest := records.DigestOf(string(object.GetUID()), fmt.Sprint(object.GetGeneration()), string(event.Reason), event.Message)
	prefix := strings.TrimRight(object.GetName()[:min(len(object.GetName()), maxEventPrefix)], ".-")
	name := prefix + "." + string(digest[:16])
	err := r.live.Create(ctx, kinds.NewEvent(name, kind.GroupVersionKind, object, eventType, string(event.Reason), event.Message))
	if narrator, ok := r.front.(kinds.Narrator); ok && !apierrors.IsAlreadyExists(err) {
		narrator.Relay(object, event)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && !cluster.IsNamespaceTerminating(err) {
		log.Warn("Cannot record an event", "error", err)
	}
}
