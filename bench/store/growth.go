package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// size updates at a steady rate, compacts each period to where it stood a
// period before, as the API server does, and asks whether the size still grows.
func (b *bench) size(ctx context.Context) error {
	const (
		periods = 30
		period  = 2 * time.Second
		bursts  = 4
	)
	for _, db := range []database{onPostgres, onSQLite} {
		var sizes []float64
		var written int64
		err := b.with(ctx, contender{pawlStore, db}, 1, func(servers []*server, _ string) error {
			s, revisions := servers[0], make([]int64, updatedKeys)
			pace := time.NewTicker(period / bursts)
			defer pace.Stop()
			for range periods {
				for range bursts {
					<-pace.C
					if err := s.updateEach(ctx, revisions); err != nil {
						return err
					}
				}
				if written > 0 {
					if _, err := s.Compact(ctx, written); err != nil {
						return err
					}
				}
				status, err := s.Status(ctx, s.Endpoints()[0])
				if err != nil {
					return err
				}
				written, sizes = status.Header.Revision, append(sizes, float64(status.DbSize)/(1<<20))
			}
			return nil
		})
		if err != nil {
			return err
		}
		progress("MiB after each compaction, %s: %.0f", db, sizes)
		middle, last := slices.Max(sizes[:2*periods/3]), slices.Max(sizes[2*periods/3:])
		b.results = append(b.results, result{
			measure: fmt.Sprintf("Size while %d MiB is written and compacted, %s", written*valueBytes>>20, db),
			pawl:    fmt.Sprintf("%.0f MiB", max(middle, last)),
			target:  "levels off", reached: fmt.Sprintf("%+.0f%% in the last third", 100*(last/middle-1)),
			met: last < 1.15*middle,
		})
	}
	return nil
}

// scale fills one store in steps, and lists it at each. Its peak memory covers all of that, and a restart.
func (b *bench) scale(ctx context.Context) error {
	return b.with(ctx, contender{pawlStore, onPostgres}, 1, func(servers []*server, endpoint string) error {
		var perKey []float64
		var cells []string
		writer, keys := servers[0], 0
		var peak float64
		for _, step := range []int{b.maxKeys / 100, b.maxKeys / 10, b.maxKeys} {
			if err := writer.create(ctx, keys, step); err != nil {
				return err
			}
			keys = step
			if err := b.analyze(ctx, contender{pawlStore, onPostgres}, endpoint); err != nil {
				return err
			}
			started := time.Now()
			reader, err := b.start(ctx, pawlStore, endpoint)
			if err != nil {
				return err
			}
			progress("%d keys: serving %.1f s after the start", keys, time.Since(started).Seconds())
			took, err := reader.timeList(ctx, keys, b.rounds)
			if err == nil {
				peak, err = reader.peakMiB()
			}
			if reader.stop(); err != nil {
				return err
			}
			perKey, cells = append(perKey, took/float64(keys)), append(cells, fmt.Sprintf("%.0f", took))
		}
		if _, err := writer.list(ctx); err != nil {
			return err
		}
		writerPeak, err := writer.peakMiB()
		progress("peak MiB: %.0f in the process that wrote, %.0f in one that only loaded and listed", writerPeak, peak)
		peak = max(peak, writerPeak)
		growth := perKey[2] / perKey[0]
		b.results = append(b.results, result{
			measure: fmt.Sprintf("Paged list of %d, %d and %d keys", keys/100, keys/10, keys),
			pawl:    strings.Join(cells, ", ") + " ms",
			target:  "linear", reached: fmt.Sprintf("%.2fx the time per key", growth), met: growth < 2,
		}, result{
			measure: fmt.Sprintf("Peak memory with %d keys", keys), pawl: fmt.Sprintf("%.0f MiB", peak),
			target: "under 300 MiB", reached: fmt.Sprintf("%.0f%% of it", peak/3), met: peak < 300,
		})
		return err
	})
}
