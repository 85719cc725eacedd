package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	probeTimeout = 10 * time.Second
	// A cluster that answers is probed every probeInterval. One that does not is probed sooner at first.
	probeInterval   = 10 * time.Second
	firstProbeDelay = 250 * time.Millisecond
	closeGrace      = 2 * time.Second
	// A kubeconfig can name any server, so its answers are bounded.
	maxProbeBytes  = 64 << 10
	maxAnswerBytes = 128 << 20
)

// ErrConnecting is the state of a cluster that has not been tried yet.
var ErrConnecting = errors.New("connecting")

// link knows whether a cluster answers, so that no release need find out by waiting for it.
type link struct {
	// recheck asks for a probe, and probed is closed after the first.
	recheck, probed chan struct{}

	mutex sync.Mutex
	err   error
	// answering ends when the cluster stops answering, and with it each request that is waiting.
	answering context.Context
	cut       context.CancelFunc
}

func newLink() *link {
	l := &link{recheck: make(chan struct{}, 1), probed: make(chan struct{}), err: ErrConnecting}
	l.answering, l.cut = context.WithCancel(context.Background())
	return l
}

func (l *link) state() (context.Context, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.answering, l.err
}

// run probes until ctx ends, and calls changed when the cluster comes or goes.
func (l *link) run(ctx context.Context, probe func(context.Context) error, changed func()) {
	// Requests under way when the credentials are replaced may finish, but not hang.
	defer func() { time.AfterFunc(closeGrace, l.cutRequests) }()
	first, delay := sync.OnceFunc(func() { close(l.probed) }), firstProbeDelay
	for {
		bounded, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(bounded)
		if cancel(); ctx.Err() != nil {
			return
		}
		if l.note(describeFailure(err)) {
			changed()
		}
		first()
		pause, recheck := probeInterval, l.recheck
		if err == nil {
			delay = firstProbeDelay
		} else {
			pause, delay, recheck = delay, min(2*delay, probeInterval), nil
		}
		select {
		case <-time.After(pause):
		case <-recheck:
			time.Sleep(firstProbeDelay)
		case <-ctx.Done():
			return
		}
	}
}

func (l *link) cutRequests() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.cut()
}

// note keeps the first failure of an outage, so that a status does not change with each probe.
func (l *link) note(err error) (changed bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if (err == nil) == (l.err == nil) && !errors.Is(l.err, ErrConnecting) {
		return false
	}
	if l.err = err; err != nil {
		l.cut()
		l.answering, l.cut = context.WithCancel(context.Background())
	}
	return true
}

// describeFailure leaves out what the server said, since a kubeconfig can name any server.
func describeFailure(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch code := statusOf(err).Code; {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return errors.New("it refuses the credentials")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it did not answer within %s", probeTimeout)
	case code != 0:
		return fmt.Errorf("it answers with HTTP status %d", code)
	}
	return err
}

// guard ends requests when the cluster stops answering, and has it probed when one fails.
func (l *link) guard(next http.RoundTripper) http.RoundTripper { return guarded{l, next} }

type guarded struct {
	link *link
	next http.RoundTripper
}

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	answering, _ := g.link.state()
	ctx, cancel := context.WithCancel(request.Context())
	stop := context.AfterFunc(answering, cancel)
	release := func() { stop(); cancel() }
	response, err := g.next.RoundTrip(request.WithContext(ctx))
	if (err != nil && ctx.Err() == nil) || (err == nil && response.StatusCode == http.StatusUnauthorized) {
		select {
		case g.link.recheck <- struct{}{}:
		default:
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	response.Body = releasing{response.Body, release}
	switch {
	case response.Header.Get("Location") != "" && response.StatusCode/100 == 3:
		// The credentials would be sent to wherever it points.
		response.Body.Close()
		return nil, errors.New("it answers with a redirect; name the API server itself")
	case strings.HasSuffix(request.URL.Path, "/version") && !strings.Contains(request.URL.Path, "/api"):
		response.Body = http.MaxBytesReader(nil, response.Body, maxProbeBytes)
	case request.URL.Query().Get("watch") == "":
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, nil
}

type releasing struct {
	io.ReadCloser
	release func()
}

func (r releasing) Close() error {
	defer r.release()
	return r.ReadCloser.Close()
}
