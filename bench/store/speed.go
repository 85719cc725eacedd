package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

var etcdAlone = contender{etcd, builtIn}

// updatedKeys is how many keys the write load goes round.
const updatedKeys = 1024

func (b *bench) writes(ctx context.Context) error {
	databases := b.chosen(onPostgres, onMySQL, onSQLite)
	for _, writers := range []int{manyWriters, 1} {
		if !b.writers.MatchString(strconv.Itoa(writers)) {
			continue
		}
		// Rounds alternate between contenders, so that a slow spell of the machine falls on all.
		rates := map[contender][]float64{}
		for range b.rounds {
			for _, c := range contendersOn(databases) {
				rate, err := b.writeRate(ctx, c, writers)
				if err != nil {
					return err
				}
				progress("%d writers, %s: %.0f writes/s", writers, c, rate)
				rates[c] = append(rates[c], rate)
			}
		}
		for _, db := range databases {
			ours, kines := median(rates[contender{pawlStore, db}]), median(rates[contender{kine, db}])
			etcds := median(rates[etcdAlone])
			measure, peer, theirs, factor := fmt.Sprintf("Writes/s, %d writers, %s", writers, db), kine, kines, 1.0
			switch {
			case writers == 1:
				measure = fmt.Sprintf("Writes/s, one writer, %s", db)
			case db == onPostgres:
				factor = 6
			case db == onMySQL:
				factor = 4
			default:
				peer, theirs, factor = etcd, etcds, 2
			}
			b.results = append(b.results, result{
				measure: measure,
				pawl:    fmt.Sprintf("%.0f", ours), kine: fmt.Sprintf("%.0f", kines), etcd: fmt.Sprintf("%.0f", etcds),
				target: fmt.Sprintf("%.0fx %s", factor, peer), reached: fmt.Sprintf("%.2fx", ours/theirs),
				met: ours >= factor*theirs,
			})
		}
	}
	return nil
}

func (b *bench) writeRate(ctx context.Context, c contender, writers int) (rate float64, err error) {
	err = b.with(ctx, c, 1, func(servers []*server, _ string) error {
		s := servers[0]
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		events, watchEnded := s.watchAll(ctx), make(chan error, 1)
		go func() {
			var err error
			for response := range events {
				err = response.Err()
			}
			watchEnded <- err
		}()
		revisions := make([]int64, updatedKeys)
		if _, err := s.updateFor(ctx, writers, revisions, b.duration/5); err != nil {
			return err
		}
		profiled := make(chan error, 1)
		go func() { profiled <- b.profile(c, s, fmt.Sprintf("%s-%d.pprof", c.database, writers)) }()
		rate, err = s.updateFor(ctx, writers, revisions, b.duration)
		if len(watchEnded) > 0 {
			return errors.Join(errors.New("the watch ended"), <-watchEnded)
		}
		return errors.Join(err, <-profiled)
	})
	return rate, err
}

func (b *bench) profile(c contender, s *server, name string) error {
	if b.profiles == "" || c.product != pawlStore {
		return nil
	}
	response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", s.metrics, b.duration.Seconds()))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	return errors.Join(err, os.WriteFile(filepath.Join(b.profiles, name), profile, 0o644))
}

// latency is from sending a write to one process until a watch on another has it.
func (b *bench) latency(ctx context.Context) error {
	const samples = 31
	medians := map[product]float64{}
	for _, p := range []product{pawlStore, kine} {
		err := b.with(ctx, contender{p, onPostgres}, 2, func(servers []*server, _ string) error {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
			defer cancel()
			events := servers[1].watchAll(ctx)
			var times []float64
			for i := range samples {
				// Writes come at random, and not in step with a poll.
				time.Sleep(rand.N(time.Second))
				value, sent := randomValue(), time.Now()
				if _, err := servers[0].compareAndPut(ctx, keyOf(i), value, 0); err != nil {
					return err
				}
				for seen := false; !seen; {
					response, open := <-events
					if !open {
						return errors.New("the watch ended")
					}
					seen = len(response.Events) > 0
				}
				times = append(times, milliseconds(time.Since(sent)))
			}
			medians[p] = median(times)
			return nil
		})
		if err != nil {
			return err
		}
		progress("write to watch, %s: %.1f ms", p, medians[p])
	}
	sooner := medians[kine] / medians[pawlStore]
	b.results = append(b.results, result{
		measure: "Write to watch through another process, median",
		pawl:    fmt.Sprintf("%.1f ms", medians[pawlStore]), kine: fmt.Sprintf("%.0f ms", medians[kine]),
		target: "50x sooner than kine", reached: fmt.Sprintf("%.0fx", sooner), met: sooner >= 50,
	})
	return nil
}

const listedKeys = 5000

func (b *bench) lists(ctx context.Context) error {
	times, databases := map[contender]float64{}, b.chosen(onPostgres, onMySQL)
	for _, c := range contendersOn(databases) {
		err := b.with(ctx, c, 1, func(servers []*server, endpoint string) error {
			if err := servers[0].create(ctx, 0, listedKeys); err != nil {
				return err
			}
			if err := b.analyze(ctx, c, endpoint); err != nil {
				return err
			}
			// A new process has no value in memory from having written it.
			servers[0].stop()
			s, err := b.start(ctx, c.product, endpoint)
			if err != nil {
				return err
			}
			defer s.stop()
			times[c], err = s.timeList(ctx, listedKeys, 3*b.rounds)
			return err
		})
		if err != nil {
			return err
		}
		progress("list, %s: %.0f ms", c, times[c])
	}
	for _, db := range databases {
		ours, kines := times[contender{pawlStore, db}], times[contender{kine, db}]
		factor := map[database]float64{onPostgres: 2, onMySQL: 4}[db]
		b.results = append(b.results, result{
			measure: fmt.Sprintf("Paged list of %d keys, %s", listedKeys, db),
			pawl:    fmt.Sprintf("%.0f ms", ours), kine: fmt.Sprintf("%.0f ms", kines), etcd: fmt.Sprintf("%.0f ms", times[etcdAlone]),
			target: fmt.Sprintf("%.0fx faster than kine", factor), reached: fmt.Sprintf("%.1fx", kines/ours),
			met: kines >= factor*ours,
		})
	}
	return nil
}
