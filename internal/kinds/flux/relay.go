package flux

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"pawl.dev/pawl/internal/fault"
)

const (
	maxQueuedEvents = 4096
	postTimeout     = 5 * time.Second
)

// postRetries outlast a restart of notification-controller.
var postRetries = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Steps: 6}

// notification is an event as notification-controller takes it.
type notification struct {
	InvolvedObject      corev1.ObjectReference `json:"involvedObject"`
	Severity            string                 `json:"severity"`
	Timestamp           metav1.Time            `json:"timestamp"`
	Message             string                 `json:"message"`
	Reason              fault.Reason           `json:"reason"`
	Metadata            map[string]string      `json:"metadata,omitempty"`
	ReportingController string                 `json:"reportingController"`
	ReportingInstance   string                 `json:"reportingInstance,omitempty"`
}

// relay posts them in order, and never holds a release up.
type relay struct {
	queue chan notification
	// address returns "" if there is nowhere to post to.
	address     func(context.Context) string
	transportTo func(host string) http.RoundTripper
	log         *slog.Logger
}

func newRelay(address func(context.Context) string, transportTo func(host string) http.RoundTripper, log *slog.Logger) *relay {
	return &relay{make(chan notification, maxQueuedEvents), address, transportTo, log}
}

func (r *relay) add(event notification) {
	select {
	case r.queue <- event:
	default:
		r.log.Warn("Dropped an event, since notification-controller does not keep up", "reason", event.Reason)
	}
}

// Start implements manager.Runnable.
func (r *relay) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-r.queue:
			err := retry.OnError(postRetries, func(error) bool { return ctx.Err() == nil }, func() error { return r.post(ctx, event) })
			if err != nil && ctx.Err() == nil {
				r.log.Warn("Cannot post an event to notification-controller; check --events-addr, and Flux's NetworkPolicies",
					"namespace", event.InvolvedObject.Namespace, "name", event.InvolvedObject.Name, "error", err)
			}
		}
	}
}

func (r *relay) post(ctx context.Context, event notification) error {
	address := r.address(ctx)
	if address == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	body, _ := json.Marshal(event) // It holds only plain values.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: r.transportTo(request.URL.Hostname())}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Too Many Requests is its answer to a repeat.
	if response.StatusCode >= http.StatusBadRequest && response.StatusCode != http.StatusTooManyRequests {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
