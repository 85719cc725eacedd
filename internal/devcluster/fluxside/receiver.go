package fluxside

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Event is what notification-controller reads of a post.
type Event struct {
	InvolvedObject      corev1.ObjectReference `json:"involvedObject"`
	Severity            string                 `json:"severity"`
	Timestamp           metav1.Time            `json:"timestamp"`
	Reason              string                 `json:"reason"`
	Message             string                 `json:"message"`
	Metadata            map[string]string      `json:"metadata"`
	ReportingController string                 `json:"reportingController"`
}

// Receiver stands in for notification-controller.
type Receiver struct {
	// URL is the value for --events-addr.
	URL string
	// Hung makes it neither keep nor answer a post.
	Hung atomic.Bool

	mutex  sync.Mutex
	events []Event
}

// NewReceiver listens on loopback until ctx ends.
func NewReceiver(ctx context.Context) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var event Event
		if err := json.NewDecoder(request.Body).Decode(&event); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if r.Hung.Load() {
			select {
			case <-ctx.Done():
			case <-request.Context().Done():
			}
			return
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.events = append(r.events, event)
		w.WriteHeader(http.StatusAccepted)
	}))
	context.AfterFunc(ctx, server.Close)
	r.URL = server.URL
	return r
}

// Events returns those about HelmReleases of one name, oldest first.
func (r *Receiver) Events(name string) []Event {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(event Event) bool { return event.InvolvedObject.Name != name })
}
