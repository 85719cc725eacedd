package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
)

// fluxTuning lifts the limits with which helm-controller's defaults spare a cluster.
var fluxTuning = []string{
	// A worker may sleep for a second after each release, until its cache has the new status.
	"--concurrent=20",
	"--kube-api-qps=1000", "--kube-api-burst=2000",
	// Each new HelmRelease waits so long after it has got its finalizer.
	"--min-retry-delay=50ms",
}

// needsFlux reports whether a subject is one of those that -flux adds.
func needsFlux(name string) bool { return name == fluxName || name == unvalidatedName }

// flux does jobs by writing HelmReleases for Flux's own controllers.
type flux struct {
	fluxProcesses
	plane       *plane
	subjectName string
	kind        declarations
}

func (b *bench) startFlux(ctx context.Context, p *plane, name string, kind declarations) (subject, error) {
	sources, err := b.startSources(ctx, p)
	if err != nil {
		return nil, err
	}
	controller, err := b.flux.start(p, helmController, slices.Concat(fluxTuning, strings.Fields(b.fluxFlags))...)
	return &flux{append(sources, controller), p, name, kind}, err
}

func (s *flux) name() string { return s.subjectName }

func (s *flux) prepare(j job) (task, error) {
	return s.guard(func(ctx context.Context) (time.Duration, error) { return s.plane.declare(ctx, s.kind, j) }), nil
}

func (s *flux) cpu() time.Duration { return meter.CPU(s.pids()...) }
