package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"

	"pawl.dev/pawl/bench/internal/meter"
)

// profilePath names a profile of a phase. A later round replaces it.
func (b *bench) profilePath(s subject, j job, kind string) string {
	name := fmt.Sprintf("%s-%s-%d-%s.%s.pprof", s.name(), j.repo.chart.Name(), len(j.releases), j.verb, kind)
	return filepath.Join(b.profiles, name)
}

// profileAPIServer starts a CPU profile, if that is wanted. Saving it before the next reading of metrics keeps their cost out.
func (b *bench) profileAPIServer(ctx context.Context, p *plane, s subject, j job) (save func() error, err error) {
	if b.profiles == "" {
		return nothing, nil
	}
	admin, err := rest.TLSConfigFor(p.Config)
	if err != nil {
		return nil, err
	}
	server := meter.Profiler{Address: strings.TrimPrefix(p.Config.Host, "https://"), TLS: admin}
	return server.StartCPU(ctx, b.profilePath(s, j, "apiserver"))
}

// profileController starts a CPU profile, if that is wanted and the subject is Pawl. The heap is saved with it.
func (b *bench) profileController(ctx context.Context, s subject, j job) (save func() error, err error) {
	controller, isPawl := s.(interface{ profiler() meter.Profiler })
	if !isPawl || b.profiles == "" {
		return nothing, nil
	}
	server := controller.profiler()
	saveCPU, err := server.StartCPU(ctx, b.profilePath(s, j, "cpu"))
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(saveCPU(), server.SaveHeap(ctx, b.profilePath(s, j, "heap"))) }, nil
}
