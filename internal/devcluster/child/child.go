// Package child runs processes that end when their parent does, even if the
// parent is killed and has no chance to clean up.
package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
)

// Process is a started command.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd. The caller must not call cmd.Wait.
func Start(cmd *exec.Cmd) (*Process, error) {
	return start(cmd, !requestDeathSignal(cmd))
}

// Run runs cmd to its end, and returns all that it printed, trimmed.
func Run(cmd *exec.Cmd) ([]byte, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	process, err := Start(cmd)
	if err == nil {
		err = process.Wait()
	}
	return bytes.TrimSpace(output.Bytes()), err
}

func start(cmd *exec.Cmd, needsWatchdog bool) (*Process, error) {
	process := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(process.done)
		// Linux sends the death signal when the forking thread ends, not the
		// process, so that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		if needsWatchdog {
			dismiss, err := startWatchdog(cmd.Process.Pid)
			if err != nil {
				_ = cmd.Process.Kill()
				_ = cmd.Wait()
				started <- fmt.Errorf("start a watchdog: %w", err)
				return
			}
			defer dismiss()
		}
		started <- nil
		process.err = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return process, nil
}

// startWatchdog starts a shell that kills pid when its input closes, which the
// kernel does for us however this process ends.
func startWatchdog(pid int) (dismiss func(), err error) {
	const script = `trap '' INT TERM HUP QUIT; read -r _; kill -9 "$0"`
	watchdog := exec.Command("/bin/sh", "-c", script, strconv.Itoa(pid))
	if _, err := watchdog.StdinPipe(); err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}, nil
}

// PID identifies the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal fails if the process has ended.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Guard returns a context that is cancelled if the process ends, with the cause that explain gives.
func (p *Process) Guard(ctx context.Context, explain func(*os.ProcessState) error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-p.done:
			cancel(explain(p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns what exec.Cmd.Wait would.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.done
}
