package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/redact"
)

// Event is a Kubernetes event.
type Event struct {
	Time time.Time `json:"time"`
	// Type is Normal or Warning.
	Type   string `json:"type"`
	Reason string `json:"reason"`
	// Object is the KIND/NAME that it is about.
	Object  string `json:"object"`
	Message string `json:"message"`
}

// Events returns those of the declaration, oldest first, or none if they cannot be read.
func (r *Release) Events(ctx context.Context) []Event {
	events, _ := readEvents(ctx, r.inspector.home, &r.secrets, r.object.GetNamespace(), r.object.GetUID())
	return events
}

// readEvents returns the events of some objects in one namespace, oldest first.
func readEvents(ctx context.Context, from *cluster.Client, secrets *redact.Redactor, namespace string, objects ...types.UID) (events []Event, _ error) {
	var found []corev1.Event
	for _, uid := range objects {
		list, err := from.Core.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(uid)).String()})
		if err != nil {
			return nil, fmt.Errorf("read the events: %w", err)
		}
		found = append(found, list.Items...)
	}
	// Times have only seconds, and versions are numbers without leading zeros.
	slices.SortFunc(found, func(a, b corev1.Event) int {
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), len(a.ResourceVersion)-len(b.ResourceVersion), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	for _, event := range found {
		events = append(events, Event{
			Time: lastSeen(event).UTC(), Type: event.Type, Reason: secrets.Text(event.Reason),
			Object: event.InvolvedObject.Kind + "/" + secrets.Text(event.InvolvedObject.Name), Message: secrets.Error(event.Message),
		})
	}
	return events, nil
}

func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}
