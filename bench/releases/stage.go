package main

import (
	"context"
	"errors"

	"pawl.dev/pawl/bench/internal/meter"
)

// stage is a controller whose releases have been installed and upgraded once. Consecutive scenarios share it.
type stage struct {
	*plane
	pawl *pawl
	// last is the upgrade.
	last   job
	phases phases
}

// settled returns a quiet stage with so many releases.
func (b *bench) settled(ctx context.Context, count int) (*stage, error) {
	if b.stage != nil && len(b.stage.last.releases) == count {
		_, err := b.stage.pawl.settle(ctx)
		return b.stage, err
	}
	if err := b.closeStage(); err != nil {
		return nil, err
	}
	p, err := b.newPlane(ctx)
	if err != nil {
		return nil, err
	}
	first := newJob(b.app, "app", count, b.namespaces)
	s := &stage{plane: p, last: first.upgraded()}
	if s.pawl, err = b.startPawl(ctx, p); err == nil {
		s.phases, err = b.measureAll(ctx, p, s.pawl, []job{first, s.last})
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	if b.stage = s; count == b.releases && b.baseline == nil {
		b.baseline = s.phases
	}
	return s, nil
}

// closeStage frees the machine for another control plane.
func (b *bench) closeStage() error {
	s := b.stage
	if b.stage = nil; s == nil {
		return nil
	}
	return s.close()
}

// restart hands the lease from one controller to the next, and calls meanwhile as soon as that has been started.
// It returns the new controller's requests and peak memory until it is quiet.
func (s *stage) restart(ctx context.Context, meanwhile func() error) (meter.Requests, meter.MiB, error) {
	if err := s.pawl.controller.Terminate(ctx); err != nil {
		return meter.Requests{}, 0, s.pawl.explain(err)
	}
	before, err := s.requests(ctx)
	if err == nil {
		err = s.pawl.start()
	}
	if err != nil {
		return meter.Requests{}, 0, err
	}
	after, peak, err := s.observe(ctx, meanwhile)
	return after.Since(before), peak, err
}

// observe returns the counts of requests once all is quiet after an action, and the controller's peak memory until then.
func (s *stage) observe(ctx context.Context, action func() error) (meter.Requests, meter.MiB, error) {
	stopSampling := meter.SamplePeak(meter.SamplePeriod, s.pawl.pids)
	if err := action(); err != nil {
		return meter.Requests{}, stopSampling(), err
	}
	counts, err := s.pawl.settle(ctx)
	return counts, stopSampling(), err
}

func nothing() error { return nil }
