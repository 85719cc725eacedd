package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	pawlName, pawlTitle   = "pawl", "Pawl"
	floorName, floorTitle = "floor", "Floor"
	helmName, helmTitle   = "helm", "helm CLI"
)

// contender is a subject that -subjects can name.
type contender struct {
	name, title string
	start       func(*bench, context.Context, *plane) (subject, error)
}

var contenders = []contender{
	{pawlName, pawlTitle, func(b *bench, ctx context.Context, p *plane) (subject, error) { return b.startPawl(ctx, p) }},
	{floorName, floorTitle, func(_ *bench, _ context.Context, p *plane) (subject, error) { return newFloor(p) }},
	{helmName, helmTitle, func(_ *bench, _ context.Context, p *plane) (subject, error) { return newHelm(p), nil }},
}

// withSubject calls use for a contender on a control plane of its own, unless -subjects leaves it out.
func (b *bench) withSubject(ctx context.Context, c contender, use func(*plane, subject) error) error {
	if !slices.Contains(b.subjects, c.name) {
		return nil
	}
	progress("%s:", c.title)
	return b.withPlane(ctx, func(p *plane) error {
		s, err := c.start(b, ctx, p)
		if err == nil {
			err = use(p, s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.title, err)
		}
		return nil
	})
}

// work has each subject install, upgrade and uninstall all releases. A machine's speed
// wanders, so Pawl and the floor take turns for some rounds. The helm CLI is too slow to repeat.
func (b *bench) work(ctx context.Context) error {
	measured := map[string]rounds{}
	for round := range b.rounds {
		for _, c := range contenders {
			if c.name == helmName && round != b.rounds/2 {
				continue
			}
			err := b.withSubject(ctx, c, func(p *plane, s subject) error {
				all, err := b.measureAll(ctx, p, s, newJob(b.app, "app", b.releases, b.namespaces).lifeCycle())
				measured[c.name] = append(measured[c.name], all)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	var results []result
	for _, c := range contenders {
		if all := measured[c.name]; all != nil {
			results = append(results, result{c.title, all.medians()})
		}
	}
	fmt.Printf("## %d releases of five objects\n\n"+
		"The upgrade changes one value, which reaches the ConfigMap and the Deployment's pod template.\n", b.releases)
	if b.rounds > 1 {
		fmt.Printf("Each figure is the median of %d rounds, except that the helm CLI runs once.\n", b.rounds)
	}
	fmt.Println()
	b.printPhases(results...)
	if b.baseline = measured[pawlName].medians(); b.baseline != nil {
		printVerdicts(workVerdicts(measured[pawlName], measured[helmName], measured[floorName])...)
	}
	if b.chart == "" {
		return nil
	}
	return os.WriteFile(b.chart, barChart(fmt.Sprintf("Time for %d releases (shorter is better)", b.releases), results), 0o644)
}

func workVerdicts(all, helm, floor rounds) (verdicts []verdict) {
	if helm != nil {
		verdicts = append(verdicts, all.ratioAtMost("Install plus upgrade, to the helm CLI", helm, 0.1))
	}
	if floor != nil {
		verdicts = append(verdicts, all.ratioAtMost("Install plus upgrade, to the floor", floor, 2))
	}
	own := all.medians()
	requests, cpu := own[1].requestsEach(), own[1].each(own[1].cpu)
	return append(verdicts,
		verdict{"Requests for an upgrade", fmt.Sprintf("%.1f", requests), "at most 20", requests <= 20},
		verdict{"CPU for an upgrade", duration(cpu), "at most 15 ms", cpu <= 15*time.Millisecond},
		memoryAtMost("Peak memory", own.peak(), 100),
	)
}
