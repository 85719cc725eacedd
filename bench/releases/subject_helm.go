package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pawl.dev/pawl/internal/devcluster/child"
)

const helmProcesses = 4

// helm does jobs by running the helm CLI.
type helm struct {
	plane *plane

	mutex   sync.Mutex
	running sets.Set[int]
	used    time.Duration
}

func newHelm(p *plane) *helm { return &helm{plane: p, running: sets.New[int]()} }

func (h *helm) name() string { return helmName }

func (h *helm) prepare(j job) (task, error) {
	run := func(ctx context.Context, _ int, r release) error { return h.run(ctx, j, r) }
	return timedEach(helmProcesses, j.releases, run), nil
}

func (h *helm) run(ctx context.Context, j job, r release) error {
	args := []string{string(j.verb), r.name, "--namespace", r.namespace}
	if j.verb != uninstall {
		args = append(args, j.repo.chart.Name(), "--repo", j.repo.URL)
		args = append(args, "--version", j.repo.chart.Metadata.Version, "--values", "-")
	}
	if j.wait {
		args = append(args, "--wait")
	}
	cmd := exec.CommandContext(ctx, h.plane.Tools.Helm4, args...)
	// Its caches last as long as the plane, and none of the user's settings apply.
	cmd.Env = []string{"HOME=" + h.plane.dir, "KUBECONFIG=" + h.plane.kubeconfig}
	var output bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(j.values()), &output
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	h.mutex.Lock()
	h.running.Insert(process.PID())
	h.mutex.Unlock()

	err = process.Wait()

	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.running.Delete(process.PID())
	if err != nil {
		return fmt.Errorf("helm %s %s: %w\n%s", j.verb, r.name, err, &output)
	}
	h.used += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return nil
}

func (h *helm) cpu() time.Duration {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.used
}

func (h *helm) pids() []int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.running.UnsortedList()
}
