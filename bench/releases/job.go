package main

import (
	"context"
	"fmt"
	"time"

	"pawl.dev/pawl/bench/internal/rig"
)

type verb string

const (
	install   verb = "install"
	upgrade   verb = "upgrade"
	uninstall verb = "uninstall"
)

// release is one to work on. Its name is unique in the cluster.
type release struct {
	name, namespace string
	// kubeconfig names the Secret of a remote cluster, or is empty.
	kubeconfig string
}

// job is one operation on each of some releases.
type job struct {
	verb     verb
	repo     *repository
	releases []release
	// revision is the one that the job makes, or the last one for an uninstall.
	revision int
	wait     bool
}

// newJob installs count releases, which it deals out to so many namespaces.
func newJob(repo *repository, prefix string, count, namespaces int) job {
	j := job{verb: install, repo: repo, revision: 1}
	for i := range count {
		name := fmt.Sprintf("%s-%04d", prefix, i)
		j.releases = append(j.releases, release{name: name, namespace: fmt.Sprint(prefix, "-", i%namespaces)})
	}
	return j
}

func (j job) upgraded() job {
	j.verb, j.revision = upgrade, j.revision+1
	return j
}

func (j job) uninstalled() job {
	j.verb = uninstall
	return j
}

// lifeCycle returns an install with the two jobs that follow it.
func (j job) lifeCycle() []job { return []job{j, j.upgraded(), j.upgraded().uninstalled()} }

func (j job) values() string { return j.repo.values(j.revision) }

// task is the measured part of a job. It says how long it took.
type task func(context.Context) (time.Duration, error)

// subject is something that does jobs, as the measured account.
type subject interface {
	// name is the one that -subjects knows.
	name() string
	// prepare does what is not measured, and returns the rest.
	prepare(job) (task, error)
	// cpu is all that the subject has used so far.
	cpu() time.Duration
	// pids are the processes whose memory is the subject's.
	pids() []int
}

// do does a job for its time alone.
func do(ctx context.Context, s subject, j job) (time.Duration, error) {
	run, err := s.prepare(j)
	if err != nil {
		return 0, err
	}
	return run(ctx)
}

// timedEach is a task that works through items as rig.Each does.
func timedEach[T any](workers int, items []T, work func(ctx context.Context, worker int, item T) error) task {
	return func(ctx context.Context) (time.Duration, error) {
		began := time.Now()
		err := rig.Each(ctx, workers, items, work)
		return time.Since(began), err
	}
}
