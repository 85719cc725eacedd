package devcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/fault"
)

const (
	// startTimeout allows for a machine that is busy with other clusters.
	startTimeout = 3 * time.Minute
	probeTimeout = 5 * time.Second
	probePause   = 50 * time.Millisecond
	logTailLines = 20
)

// component is one process of the control plane.
type component struct {
	name, program string
	args          []string
	dir           *workDir
	// onFailure is called if the process ends without being told to.
	onFailure func(error)
	kill      func()
	pid       int
}

// newComponent describes a process, which Stop will kill if it has been started.
func (c *Cluster) newComponent(name, program string, args []string) *component {
	created := &component{name: name, program: program, args: args, dir: c.dir, onFailure: c.fail, kill: func() {}}
	c.onStop(func() error { created.kill(); return nil })
	return created
}

func (c *component) start() error {
	log, err := c.dir.openLog(c.name)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(c.program, c.args...)
	cmd.Stdout, cmd.Stderr = log, log
	// Little is inherited, so that no proxy setting or kubeconfig of the user applies.
	cmd.Env = []string{"HOME=" + c.dir.file(), "GOGC=" + os.Getenv("GOGC")}
	cmd.Dir = c.dir.file()
	// A group of its own spares it from Ctrl-C, so that its users can shut down first.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process, err := child.Start(cmd)
	if err != nil {
		return fault.Permanent(ReasonComponentFailed, "cannot run %s: %w; delete that file to have it fetched again", c.name, err)
	}
	c.pid = cmd.Process.Pid
	wanted, dismiss := context.WithCancel(context.Background())
	c.kill = func() {
		dismiss()
		process.Kill()
	}
	go func() {
		<-process.Done()
		if wanted.Err() == nil {
			c.onFailure(componentFailure(c.dir, c.name, fmt.Errorf("ended unexpectedly (%s)", cmd.ProcessState)))
		}
	}()
	return nil
}

// await waits until probe passes. It gives up as soon as any component has ended.
func (c *Cluster) await(ctx context.Context, name string, probe func(context.Context) error) error {
	deadline := time.Now().Add(startTimeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		cancel()
		switch {
		case c.health.Err() != nil:
			return context.Cause(c.health)
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return componentFailure(c.dir, name, fmt.Errorf("was not ready yet: %w", ctx.Err()))
		case time.Now().After(deadline):
			return componentFailure(c.dir, name, fmt.Errorf("was not ready after %s: %w", startTimeout, err))
		}
		time.Sleep(probePause)
	}
}

// componentFailure quotes the log, which a temporary folder takes with it.
func componentFailure(dir *workDir, name string, problem error) error {
	log, err := os.ReadFile(dir.log(name))
	if err != nil {
		log = []byte(err.Error())
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
	return fault.Transient(ReasonComponentFailed, "%s %w; look for the cause in the end of %s:\n%s",
		name, problem, dir.log(name), tail)
}
