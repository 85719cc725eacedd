package logging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// recovery is how long requests must succeed for an outage to be over.
// An API server that has just started refuses some while its caches fill.
const recovery = 5 * time.Second

// Outage logs when requests to the API server begin to fail, and when that has ended.
type Outage struct {
	log *slog.Logger

	mutex sync.Mutex
	// began is zero outside an outage. answered is the time of the first answer since the last failure, if any.
	began, answered time.Time
}

// Observe wraps the transport to the API server.
func (o *Outage) Observe(next http.RoundTripper) http.RoundTripper { return Observer{next, o.note} }

func (o *Outage) note(failure error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch {
	case failure != nil:
		if o.answered = (time.Time{}); o.began.IsZero() {
			o.began = time.Now()
			o.log.Error("Requests to the API server fail; trying again until it answers", "error", failure)
		}
	case !o.began.IsZero() && o.answered.IsZero():
		o.answered = time.Now()
		time.AfterFunc(recovery, o.endIfRecovered)
	}
}

func (o *Outage) endIfRecovered() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if !o.answered.IsZero() && time.Since(o.answered) >= recovery {
		o.log.Info("The API server answers again", "seconds", o.answered.Sub(o.began).Round(time.Millisecond).Seconds())
		o.began, o.answered = time.Time{}, time.Time{}
	}
}

// explains reports whether err is that of a request during an outage. One with a cause of its own comes again afterwards.
func (o *Outage) explains(err error) bool {
	_, unanswered := errors.AsType[*url.Error](err)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return !o.began.IsZero() && (unanswered || refused || errors.Is(err, context.DeadlineExceeded))
}

// Observer learns from the requests that are sent anyway whether the API server is available.
// An outage ends the watches, whose retries then fail, so even an idle controller notices.
type Observer struct {
	Next http.RoundTripper
	// Note is given nil for each answer, and an error for none, a 401 or a status above 500.
	Note func(failure error)
}

// RoundTrip implements http.RoundTripper.
func (o Observer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.Next.RoundTrip(request)
	switch {
	case errors.Is(request.Context().Err(), context.Canceled):
	case err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode > http.StatusInternalServerError):
		o.Note(fmt.Errorf("%s %s: %s", request.Method, request.URL.Host, response.Status)) // The path may hold a secret name.
	default:
		o.Note(err)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections behind it.
func (o Observer) WrappedRoundTripper() http.RoundTripper { return o.Next }
