package faultproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// exchange is one request on its way through the proxy.
type exchange struct {
	proxy    *Proxy
	client   http.ResponseWriter
	incoming *http.Request
	body     []byte
	request  Request
}

// answer is what the API server said. The zero value means that it could not be reached.
type answer struct {
	code   int
	header http.Header
	body   []byte
	// events replaces body for a watch that was accepted.
	events io.ReadCloser
}

func (a answer) succeeded() bool {
	return a.code >= http.StatusOK && a.code < http.StatusMultipleChoices
}

func (a answer) discard() {
	if a.events != nil {
		a.events.Close()
	}
}

func (e *exchange) isWatch() bool { return e.request.Verb == "watch" }

// forward sends the request upstream and waits for the whole answer, or for the start of a watch.
func (e *exchange) forward() answer {
	ctx := e.proxy.lifetime
	if e.isWatch() {
		ctx = e.incoming.Context()
	}
	target := e.proxy.upstream.JoinPath(e.incoming.URL.EscapedPath())
	target.RawQuery = e.incoming.URL.RawQuery
	outgoing, err := http.NewRequestWithContext(ctx, e.incoming.Method, target.String(), bytes.NewReader(e.body))
	if err != nil {
		return answer{}
	}
	outgoing.Header = e.incoming.Header.Clone()
	// The transport adds the upstream's token only where there is none.
	outgoing.Header.Del("Authorization")
	outgoing.Header.Del("Connection")
	response, err := e.proxy.transport.RoundTrip(outgoing)
	if err != nil {
		return answer{}
	}
	if e.isWatch() && response.StatusCode == http.StatusOK {
		return answer{code: response.StatusCode, header: response.Header, events: response.Body}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{}
	}
	return answer{code: response.StatusCode, header: response.Header, body: body}
}

func (e *exchange) forwardWhen(until <-chan struct{}) answer {
	select {
	case <-until:
		return e.forward()
	case <-e.proxy.lifetime.Done():
		return answer{}
	}
}

// reply passes an answer on. An API server that is down looks as it would without the proxy.
func (e *exchange) reply(a answer) {
	defer a.discard()
	if a.code == 0 {
		disconnect()
	}
	maps.Copy(e.client.Header(), a.header)
	e.client.WriteHeader(a.code)
	if a.events == nil {
		_, _ = e.client.Write(a.body) // The client may have gone.
		return
	}
	holds := []*latch{&e.proxy.watchHolds, e.proxy.holdsOf(e.request.Resource)}
	if err := relayEvents(e.incoming.Context(), e.client, a.events, holds...); err != nil {
		disconnect()
	}
}

// disconnect ends the calling handler and gives its client a connection error.
func disconnect() { panic(http.ErrAbortHandler) }

func writeStatus(w http.ResponseWriter, failure *apierrors.StatusError) {
	status := failure.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	if seconds, ok := apierrors.SuggestsClientDelay(failure); ok {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The client may have gone.
}
