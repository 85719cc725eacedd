package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
)

// ErrUnavailable means that a server's programs are not installed and could not be fetched.
var ErrUnavailable = errors.New("server unavailable")

// Lazy is a server that starts when first asked for. A failure is remembered too.
type Lazy[T interface{ Close() error }] struct {
	mu     sync.Mutex
	tried  bool
	server T
	err    error
}

// Get returns the server, or ends the test as Check does.
func (l *Lazy[T]) Get(t testing.TB, start func(context.Context) (T, error)) T {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.tried {
		l.tried = true
		l.server, l.err = start(context.Background())
	}
	Check(t, l.err)
	return l.server
}

// Close ends the server, if it was started.
func (l *Lazy[T]) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	started := l.tried && l.err == nil
	l.tried = false
	if !started {
		return nil
	}
	return l.server.Close()
}

// EndWithTest calls end when the test ends, after it has printed the end of the log if the test has failed.
func (d *Daemon) EndWithTest(t testing.TB, name string, end func() error) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s's log ends:\n%s", name, d.LogTail())
		}
		if err := end(); err != nil {
			t.Error(err)
		}
	})
}

// Check ends a test if err is not nil. An unavailable server skips it with a
// notice, unless the variable CI is set; anything else fails it.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrUnavailable) && os.Getenv("CI") == "" {
		// The reason for a skip is shown only with -v.
		fmt.Fprintf(os.Stderr, "NOTICE: skipping %s: %v\n", t.Name(), err)
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
