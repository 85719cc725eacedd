package main

import (
	"context"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
)

// compatible is Pawl in helm-controller's place. A source-controller that runs beside it is counted with it, as it is with Flux.
type compatible struct {
	*pawl
	sources fluxProcesses
}

func (b *bench) startCompatible(ctx context.Context, p *plane) (subject, error) {
	sources, err := b.startSources(ctx, p)
	if err != nil {
		return nil, err
	}
	controller, err := b.startPawl(ctx, p, "--compat=flux")
	return &compatible{controller, sources}, err
}

func (s *compatible) name() string { return helmReleasesName }

func (s *compatible) prepare(j job) (task, error) {
	return s.sources.guard(func(ctx context.Context) (time.Duration, error) { return s.serve(ctx, asHelmReleases, j) }), nil
}

func (s *compatible) cpu() time.Duration { return meter.CPU(s.pids()...) }

func (s *compatible) pids() []int { return append(s.pawl.pids(), s.sources.pids()...) }
