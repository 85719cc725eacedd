package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// measures are the rounds of each subject, by its name.
type measures map[string]rounds

// work has each subject install, upgrade and uninstall all releases. A machine's speed wanders,
// so they take turns for some rounds. The helm CLI and Flux take so long that one round evens that out.
func (b *bench) work(ctx context.Context) error {
	measured := measures{}
	for round := range b.rounds {
		for _, c := range allContenders {
			if (c.name == helmName || needsFlux(c.name)) && round != b.rounds/2 {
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
	for _, c := range allContenders {
		if all := measured[c.name]; all != nil {
			results = append(results, result{c.title, all.medians()})
		}
	}
	fmt.Printf("## %d releases of five objects\n\n"+
		"The upgrade changes one value, which reaches the ConfigMap and the Deployment's pod template.\n", b.releases)
	if b.rounds > 1 {
		fmt.Printf("Each figure is the median of %d rounds, except that the helm CLI and Flux run once.\n", b.rounds)
	}
	if measured[helmReleasesName] != nil || slices.ContainsFunc(b.subjects, needsFlux) {
		fmt.Println(b.aboutFlux())
	}
	fmt.Println()
	b.printPhases(results...)
	b.baseline, b.floorBaseline = measured[pawlName].medians(), measured[floorName].medians()
	if verdicts := measured.verdicts(); verdicts != nil {
		printVerdicts(verdicts...)
	}
	if b.chart == "" {
		return nil
	}
	return os.WriteFile(b.chart, barChart(fmt.Sprintf("Time for %d releases (shorter is better)", b.releases), results), 0o644)
}

func (b *bench) aboutFlux() string {
	if b.flux == nil {
		return "HelmReleases have a stand-in for source-controller, which is not counted. -flux adds Flux itself."
	}
	return "The figures of HelmReleases, and Flux's, include source-controller. Unvalidated is with `disableOpenAPIValidation`."
}

// comparisons are the ratios of time that work reports. A limit of zero is no target.
var comparisons = []struct {
	measure   string
	timeOf    func(phases) time.Duration
	own, peer string
	limit     float64
}{
	{"Install plus upgrade, to the floor", phases.installAndUpgrade, pawlName, floorName, 1.6},
	{"Uninstall, to the floor", phases.uninstall, pawlName, floorName, 2},
	{"Install plus upgrade, to the helm CLI", phases.installAndUpgrade, pawlName, helmName, 0.1},
	{"Install plus upgrade, to Flux", phases.installAndUpgrade, pawlName, fluxName, 0.1},
	{"Install plus upgrade, to Flux unvalidated", phases.installAndUpgrade, pawlName, unvalidatedName, 0},
	{"Uninstall, to Flux", phases.uninstall, pawlName, fluxName, 0},
	{"Install plus upgrade of HelmReleases, to the floor", phases.installAndUpgrade, helmReleasesName, floorName, 0},
	{"Install plus upgrade of HelmReleases, to Flux", phases.installAndUpgrade, helmReleasesName, fluxName, 0},
	{"Install plus upgrade of HelmReleases, to Flux unvalidated", phases.installAndUpgrade, helmReleasesName, unvalidatedName, 0},
	{"Uninstall of HelmReleases, to Flux", phases.uninstall, helmReleasesName, fluxName, 0},
}

// verdicts leaves out those about a subject that has not run.
func (m measures) verdicts() (verdicts []verdict) {
	for _, c := range comparisons {
		if m[c.own] == nil || m[c.peer] == nil {
			continue
		}
		if ratio, text := m[c.own].ratio(c.timeOf, m[c.peer]); c.limit == 0 {
			verdicts = append(verdicts, figure(c.measure, text))
		} else {
			verdicts = append(verdicts, verdict{c.measure, text, fmt.Sprintf("at most %gx", c.limit), ratio <= c.limit})
		}
	}
	own := m[pawlName].medians()
	if own == nil {
		return verdicts
	}
	for _, p := range own {
		each := p.requestsEach()
		verdicts = append(verdicts, verdict{"Requests for an " + string(p.verb), fmt.Sprintf("%.2f", each), "at most 13", each <= 13})
	}
	cpu := own[1].each(own[1].cpu)
	return append(verdicts,
		verdict{"CPU for an upgrade", duration(cpu), "at most 15 ms", cpu <= 15*time.Millisecond},
		memoryAtMost("Peak memory", own.peak(), 100),
	)
}
