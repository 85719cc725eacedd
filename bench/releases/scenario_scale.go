package main

import (
	"context"
	"fmt"
	"time"
)

// scaleFactor is how many times more releases the large stage has.
const scaleFactor = 10

// scale compares the install and upgrade of many more releases with those of the usual number. The control plane
// itself slows as it fills, so Pawl's growth is held against the floor's. Pawl goes last, and leaves its stage running.
func (b *bench) scale(ctx context.Context) (err error) {
	if b.baseline == nil {
		if _, err := b.settled(ctx, b.releases); err != nil {
			return err
		}
	}
	if b.floorBaseline == nil {
		if b.floorBaseline, err = b.fillByFloor(ctx, b.releases); err != nil {
			return err
		}
	}
	many := scaleFactor * b.releases
	bare, err := b.fillByFloor(ctx, many)
	if err != nil {
		return err
	}
	s, err := b.settled(ctx, many)
	if err != nil {
		return err
	}
	fmt.Printf("## %d releases\n\n", many)
	own := growth{b.baseline, s.phases}
	results := []result{{pawlTitle, s.phases}}
	verdicts := []verdict{figure(fmt.Sprintf("Pawl's growth: install plus upgrade, to that of %d", b.releases), own.String())}
	if bare != nil {
		results = append(results, result{floorTitle, bare})
		verdicts = append(verdicts, own.against(growth{b.floorBaseline, bare})...)
	}
	b.printPhases(results...)
	printVerdicts(append(verdicts, memoryAtMost("Peak memory", s.phases.peak(), 200))...)
	return nil
}

// fillByFloor measures the floor's install and upgrade, unless -subjects leaves it out.
func (b *bench) fillByFloor(ctx context.Context, count int) (all phases, _ error) {
	err := b.withSubject(ctx, byFloor, func(p *plane, s subject) (err error) {
		first := newJob(b.app, "app", count, b.namespaces)
		all, err = b.measureAll(ctx, p, s, []job{first, first.upgraded()})
		return err
	})
	return all, err
}

// growth is one subject's measures with the usual number of releases, and with many.
type growth struct{ few, many phases }

func (g growth) factor() float64 {
	return g.many.installAndUpgrade().Seconds() / g.few.installAndUpgrade().Seconds()
}

func (g growth) String() string {
	return fmt.Sprintf("%.2fx (%s to %s)", g.factor(), duration(g.many.installAndUpgrade()), duration(g.few.installAndUpgrade()))
}

func (g growth) against(floor growth) []verdict {
	ratio := g.factor() / floor.factor()
	return []verdict{
		figure("The floor's growth", floor.String()),
		{"Pawl's growth, to the floor's", fmt.Sprintf("%.2fx", ratio), "at most 1.05x", ratio <= 1.05},
	}
}

// restart starts a controller over the large stage twice: with nothing to do, and with a change made as it starts.
func (b *bench) restart(ctx context.Context) error {
	many := scaleFactor * b.releases
	s, err := b.settled(ctx, many)
	if err != nil {
		return err
	}
	downloads, indexes := b.app.downloads.Load(), b.app.indexes.Load()
	sent, peak, err := s.restart(ctx, nothing)
	if err != nil {
		return err
	}
	downloads, indexes, cpu := b.app.downloads.Load()-downloads, b.app.indexes.Load()-indexes, s.pawl.cpu()

	// The last by name is the worst case for a controller that works through its list.
	untouched, change := s.last, s.last.upgraded()
	untouched.releases, change.releases = s.last.releases[:many-1], s.last.releases[many-1:]
	var served time.Duration
	_, _, err = s.restart(ctx, func() error {
		began := time.Now()
		_, err := do(ctx, s.pawl, change)
		served = time.Since(began)
		return err
	})
	if err != nil {
		return err
	}
	for _, j := range []job{untouched, change} {
		if err := s.verify(ctx, j); err != nil {
			return err
		}
	}
	fmt.Printf("## A restart over %d settled releases\n\n"+
		"The old controller gets SIGTERM and gives up its lease. The new one starts when that has ended.\n\n", many)
	soon := served <= 2*time.Second
	printVerdicts(
		none("Writes, other than to the lease", sent.Writes),
		none("Downloads of the chart", int(downloads)),
		figure("Downloads of the repository's index", fmt.Sprint(indexes)),
		figure("Reads", fmt.Sprint(sent.Reads)),
		figure("CPU until quiet", duration(cpu)),
		memoryAtMost("Peak memory", peak, 200),
		verdict{"From the process's start until a change made then is Ready", duration(served), "at most 2 s", soon},
	)
	b.printRequests("Restart", sent, many)
	return nil
}
