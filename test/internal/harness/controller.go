package harness

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"sync"
	"syscall"

	"pawl.dev/pawl/internal/devcluster/child"
)

// ShardLabel ties a Release to the controllers of one test. Its value is the test's namespace.
const ShardLabel = "test.pawl.dev/shard"

// RealRenameWindow is the flag for a test that deletes a declaration before it creates the one that takes its release over.
const RealRenameWindow = "--rename-window=3s"

// Controller is a running `pawl controller`.
type Controller struct {
	process *child.Process
	os      *os.Process
	log     lockedBuffer
}

// StartController starts a controller that serves only this test's Releases,
// until the test ends. Later flags, such as --kubeconfig, win over its own.
// A report of the race detector in its log fails the test, however the process ended.
func (e *Env) StartController(flags ...string) *Controller {
	e.T.Helper()
	cmd := Command(cmp.Or(e.Binary, Pawl), append([]string{
		"controller", "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--log-level=debug",
		"--shard-selector=" + ShardLabel + "=" + e.Namespace, "--trusted-namespaces=" + e.Namespace,
		"--rename-window=0s", // Each deletion would wait for it. See RealRenameWindow.
	}, flags...)...)
	cmd.Env = append(cmd.Env, e.Variables...)
	c := &Controller{}
	cmd.Stdout, cmd.Stderr = &c.log, &c.log
	var err error
	c.process, err = child.Start(cmd)
	e.Must(err)
	c.os = cmd.Process
	e.T.Cleanup(func() {
		if os.Getenv("PAWL_COVER_DIR") != "" {
			_ = c.Stop() // Only an orderly exit writes coverage.
		}
		c.Kill()
		log := c.Log()
		if _, report, raced := strings.Cut(log, "WARNING: DATA RACE"); raced {
			report, _, _ = strings.Cut(report, "==================")
			e.T.Errorf("controller %d has a data race:%s", c.os.Pid, report)
		}
		if e.T.Failed() {
			e.T.Logf("end of the log of controller %d:\n%s", c.os.Pid, log[max(0, len(log)-12_000):])
		}
	})
	return c
}

// Kill is kill -9, and returns once the process is gone.
func (c *Controller) Kill() { c.process.Kill() }

// Stop asks for an orderly shutdown, and returns how the process ended.
func (c *Controller) Stop() error {
	c.Signal(syscall.SIGCONT)
	c.Signal(syscall.SIGTERM)
	return c.process.Wait()
}

// Signal sends a signal, unless the process has ended.
func (c *Controller) Signal(signal syscall.Signal) { _ = c.os.Signal(signal) }

// Done is closed once the process has ended.
func (c *Controller) Done() <-chan struct{} { return c.process.Done() }

// Log returns all that the controller has printed.
func (c *Controller) Log() string { return c.log.String() }

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
