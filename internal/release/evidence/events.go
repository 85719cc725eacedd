package evidence

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/records"
)

// Events returns those about one object, redacted and oldest first, or none if they cannot be read.
func (s Source) Events(ctx context.Context, namespace string, about types.UID) []records.Event {
	events, _ := s.events(ctx, namespace, about)
	return redactEvents(events, s.Secrets)
}

func (s Source) events(ctx context.Context, namespace string, about ...types.UID) (events []records.Event, _ error) {
	var found []corev1.Event
	for _, uid := range about {
		if uid == "" {
			continue
		}
		listed, err := s.Reader.Events(ctx, namespace, uid)
		if err != nil {
			return nil, err
		}
		found = append(found, listed...)
	}
	// Times have only seconds, and versions are numbers without leading zeros.
	slices.SortFunc(found, func(a, b corev1.Event) int {
		first, second := a.ResourceVersion, b.ResourceVersion
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), len(first)-len(second), cmp.Compare(first, second))
	})
	for _, event := range found {
		events = append(events, records.Event{
			Time: lastSeen(event).UTC(), Type: event.Type, Reason: event.Reason,
			Object: event.InvolvedObject.Kind + "/" + event.InvolvedObject.Name, Message: event.Message,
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

// isAboutGate picks out what follows from Pawl's creating each Job suspended, which is no part of any trouble.
func isAboutGate(event records.Event) bool {
	return strings.HasPrefix(event.Object, "Job/") && (event.Reason == "Suspended" || event.Reason == "Resumed")
}

func redactEvents(events []records.Event, secrets *redact.Redactor) (clean []records.Event) {
	for _, event := range events {
		kind, name, _ := strings.Cut(event.Object, "/")
		event.Object = kind + "/" + secrets.Text(name)
		event.Reason, event.Message = secrets.Text(event.Reason), secrets.Error(event.Message)
		clean = append(clean, event)
	}
	return clean
}
