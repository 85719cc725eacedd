package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"pawl.dev/pawl/internal/devcluster/child"
)

// Controller is a process of `pawl controller`.
type Controller struct{ *child.Process }

// StartController does not wait for the controller to be ready.
func StartController(pawl, kubeconfig string, log io.Writer, flags ...string) (*Controller, error) {
	cmd := exec.Command(pawl, append([]string{"controller", "--kubeconfig=" + kubeconfig}, flags...)...)
	cmd.Stderr = log
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	return &Controller{process}, nil
}

// Guard returns a context that is cancelled if the controller ends.
func (c *Controller) Guard(ctx context.Context) (context.Context, context.CancelFunc) {
	return c.Process.Guard(ctx, func(state *os.ProcessState) error { return fmt.Errorf("the controller ended (%s)", state) })
}

// Terminate ends the controller as a kubelet would, which lets it give up its lease.
func (c *Controller) Terminate(ctx context.Context) error {
	if err := c.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop the controller: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, errors.New("the controller ignored SIGTERM"))
	defer cancel()
	select {
	case <-c.Done():
		return c.Wait()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
