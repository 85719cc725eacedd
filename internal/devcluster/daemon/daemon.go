// Package daemon runs a database server on loopback for tests and benchmarks. It ends when
// this process does, and runs as the user nobody if this process is root.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/devcluster/child"
)

const (
	logFile      = "server.log"
	logTailLines = 20
	pollInterval = 20 * time.Millisecond
	// WaitLimit bounds every wait for a server, with room for a loaded machine.
	WaitLimit = 2 * time.Minute
	// closeLimit is how long a server may take to leave before it is killed.
	closeLimit = 10 * time.Second
)

// Daemon is a server process that can be stopped and started again in one home.
type Daemon struct {
	home

	mu      sync.Mutex
	process *child.Process
	closed  bool
}

// Launch starts the program, and returns once ready succeeds.
func (d *Daemon) Launch(ctx context.Context, ready func(context.Context) error, program string, args ...string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := filepath.Base(program)
	if d.closed {
		return fmt.Errorf("%s was closed; start a new server", name)
	}
	if d.running() {
		return fmt.Errorf("%s is already running", name)
	}
	log, err := os.OpenFile(d.Path(logFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// The server outlives the call that starts it.
	cmd := d.Command(context.WithoutCancel(ctx), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return d.explain(err)
	}
	d.process = process

	ctx, cancel := process.Guard(ctx, func(*os.ProcessState) error { return errors.New("it exited") })
	defer cancel()
	if err := Poll(ctx, ready); err != nil {
		process.Kill()
		return fmt.Errorf("%s did not start: %w\n%s", name, err, d.LogTail())
	}
	return nil
}

func (d *Daemon) running() bool {
	if d.process == nil {
		return false
	}
	select {
	case <-d.process.Done():
		return false
	default:
		return true
	}
}

// End sends a signal and waits for the process to leave. If ctx ends first, the process is killed.
func (d *Daemon) End(ctx context.Context, signal syscall.Signal) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.endLocked(ctx, signal)
}

func (d *Daemon) endLocked(ctx context.Context, signal syscall.Signal) error {
	if !d.running() {
		return nil
	}
	_ = d.process.Signal(signal) // It may have just ended.
	ctx, cancel := context.WithTimeout(ctx, WaitLimit)
	defer cancel()
	select {
	case <-d.process.Done():
		return nil
	case <-ctx.Done():
		d.process.Kill()
		return fmt.Errorf("the server was killed, as it had not yet shut down: %w", ctx.Err())
	}
}

// Close ends the process and removes its home. Further calls do nothing.
func (d *Daemon) Close(signal syscall.Signal) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	_ = d.endLocked(ctx, signal) // A kill serves as well, since the data is discarded.
	return d.remove()
}

// Log returns all that the server has logged.
func (d *Daemon) Log() string {
	text, err := os.ReadFile(d.Path(logFile))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// LogTail returns the last lines of the log.
func (d *Daemon) LogTail() string {
	lines := strings.Split(strings.TrimSpace(d.Log()), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

// Poll calls check until it succeeds.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, WaitLimit)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; the last check gave: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
