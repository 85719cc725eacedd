package faults

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// defaultPoints keeps the seeded part of the sweep near a minute on two busy cores.
	defaultPoints = 48
	// defaultCompatPoints is smaller, since the other APIs share the engine.
	defaultCompatPoints = 16
	// leastPoints is how many faults must fire in the whole sweep.
	leastPoints = 500
	// Points spend much of their time waiting, so the next batch begins as soon as there is room for it.
	batchSize, pointsAtOnce = 24, 96
	// The helm CLI reads the result of one point in helmSample, and one in crdSample has CRDs although its write needs none.
	helmSample, crdSample = 17, 13
)

// TestSweep finds the writes of each scenario in a run without faults, and then spoils each of them in each way.
func TestSweep(t *testing.T) { newStage(t, ownAPI).sweep(t) }

func TestK3sSweep(t *testing.T) { newStage(t, k3sAPI).sweep(t) }

func TestK0sSweep(t *testing.T) { newStage(t, k0sAPI).sweep(t) }

func TestFluxSweep(t *testing.T) { newStage(t, fluxAPI).sweep(t) }

func (s *stage) sweep(t *testing.T) {
	var discovery, all []point
	for _, scenario := range s.api.scenarios() {
		if discovery = append(discovery, point{scenario: scenario}); !scenario.noCRDs {
			discovery = append(discovery, point{scenario: scenario, crds: true})
		}
	}
	choose := s.chooser(t)
	discovered := s.runBatch(t, discovery, func() {})
	if t.Failed() {
		t.Fatal("a scenario fails without any fault")
	}
	for i, with := range discovered {
		if with.crds {
			all = append(all, s.pointsOf(t, discovered[i-1], with)...)
		} else if with.scenario.noCRDs {
			all = append(all, s.pointsOf(t, with, with)...)
		}
	}
	slices.SortFunc(all, func(a, b point) int { return cmp.Compare(s.rank(a), s.rank(b)) })
	chosen := choose(all)
	if len(chosen) == 0 {
		t.Fatal("PAWL_POINTS matches no point; names look like upgrade:crash-after:create_secrets_record2_1")
	}

	results := s.runPoints(t, chosen)
	fired := 0
	for _, r := range results {
		if r.fired {
			fired++
		} else if r.passed {
			t.Logf("not counted, since this run did not make the write: %s", r.point)
		}
	}
	t.Logf("%d faults fired at the %d points that were tried, of %d:\n%s", fired, len(chosen), len(all), tabulate(results))
	whole := os.Getenv("PAWL_SWEEP") == "all" && len(chosen) == len(all)
	if fired < max(len(chosen)*3/4, 1) || (whole && fired < leastPoints) {
		t.Errorf("only %d of %d faults fired, which proves too little", fired, len(chosen))
	}
}

// chooser reads which points are wanted.
func (s *stage) chooser(t *testing.T) func([]point) []point {
	pattern, err := regexp.Compile(os.Getenv("PAWL_POINTS"))
	if err != nil {
		t.Fatalf("PAWL_POINTS is not a regular expression: %v", err)
	}
	limit := 0
	if os.Getenv("PAWL_SWEEP") != "all" {
		limit = numberFrom(t, "PAWL_SWEEP", s.api.sampleSize)
	}
	return func(all []point) []point {
		matching := slices.DeleteFunc(slices.Clone(all), func(p point) bool { return !pattern.MatchString(p.String()) })
		return matching[:min(len(matching), cmp.Or(limit, len(matching)))]
	}
}

// rank orders points at random. It depends on nothing but the seed and the name, since the set of writes varies a little.
func (s *stage) rank(p point) uint64 {
	digest := sha256.Sum256(fmt.Append(nil, s.seed, p))
	return binary.BigEndian.Uint64(digest[:])
}

// pointsOf joins the writes that a scenario makes without CRDs and with them. A
// point has CRDs if its write was seen only with them, and otherwise by a small chance.
func (s *stage) pointsOf(t *testing.T, without, with result) []point {
	extra := slices.DeleteFunc(slices.Clone(with.writes), func(w write) bool { return slices.Contains(without.writes, w) })
	total := len(without.writes) + len(extra)
	t.Logf("%s makes %d writes: %v, and with CRDs also %v", with.scenario.name, total, without.writes, extra)
	var points []point
	for _, w := range slices.Concat(without.writes, extra) {
		var others []point
		for i := range kinds {
			p := point{scenario: with.scenario, kind: &kinds[i], write: w}
			switch p.crds = slices.Contains(extra, w) || s.rank(p)%crdSample == 0; {
			case p.kind.suits != nil && !p.kind.suits(w):
			case p.kind.everywhere || os.Getenv("PAWL_POINTS") != "":
				points = append(points, p)
			default:
				others = append(others, p)
			}
		}
		if len(others) > 0 {
			byChance := func(a, b point) int { return cmp.Compare(s.rank(a)%1000, s.rank(b)%1000) }
			points = append(points, slices.MaxFunc(others, byChance))
		}
	}
	return points
}

func (s *stage) runPoints(t *testing.T, points []point) []result {
	var mutex sync.Mutex
	var results []result
	var running sync.WaitGroup
	room, began := semaphore.NewWeighted(pointsAtOnce), time.Now()
	stopReporting := everyMinute(func() {
		mutex.Lock()
		defer mutex.Unlock()
		t.Logf("%d of %d points after %s", len(results), len(points), time.Since(began).Round(time.Second))
	})
	defer stopReporting()
	for _, crashes := range []bool{true, false} {
		alike := slices.DeleteFunc(slices.Clone(points), func(p point) bool { return p.kind.crashes != crashes })
		for batch := range slices.Chunk(alike, batchSize) {
			_ = room.Acquire(context.Background(), int64(len(batch))) // It fails only if its context ends.
			running.Go(func() {
				var ended atomic.Int64
				more := s.runBatch(t, batch, func() { ended.Add(1); room.Release(1) })
				room.Release(int64(len(batch)) - ended.Load()) // A batch can fail before its points begin.
				mutex.Lock()
				defer mutex.Unlock()
				results = append(results, more...)
			})
		}
	}
	running.Wait()
	return slices.DeleteFunc(results, func(r result) bool { return r.scenario == nil })
}

// tabulate counts the faults that fired, by kind and scenario.
func tabulate(results []result) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(name string, includes func(result) bool) {
		count := func(also func(result) bool) {
			excluded := func(r result) bool { return !includes(r) || !also(r) }
			fmt.Fprint(table, len(slices.DeleteFunc(slices.Clone(results), excluded)), "\t")
		}
		fmt.Fprint(table, name, "\t")
		for i := range scenarios {
			count(func(r result) bool { return r.fired && r.scenario == &scenarios[i] })
		}
		count(func(r result) bool { return r.fired })
		count(func(r result) bool { return !r.fired })
		count(func(r result) bool { return !r.passed })
		fmt.Fprintln(table)
	}
	for _, scenario := range scenarios {
		fmt.Fprint(table, "\t", scenario.name)
	}
	fmt.Fprintln(table, "\tfired\tunfired\tfailed\t")
	for i, kind := range kinds {
		row(kind.name, func(r result) bool { return r.kind == &kinds[i] })
	}
	row("all", func(result) bool { return true })
	_ = table.Flush() // A strings.Builder takes every write.
	return text.String()
}
