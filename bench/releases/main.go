// Command releases measures the controller beside the helm CLI, a bare client and perhaps Flux,
// on one machine in one run. docs/reference/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/bench/internal/etcd"
	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
)

// bench holds the flags, and what scenarios share.
type bench struct {
	program, controllerFlags            string
	scenarios, subjects                 []string
	releases, namespaces, rounds        int
	changes, unrelatedObjects, clusters int
	setSizes                            []int
	notifier                            bool
	steps                               int
	idleTime                            time.Duration
	verbose                             bool
	chart, profiles                     string
	fluxDir, fluxFlags                  string

	app *repository
	// flux is nil unless -flux names one.
	flux *fluxBuild
	// stage is nil unless one is running.
	stage *stage
	// These are Pawl's and the floor's first measures with the usual number of releases.
	baseline, floorBaseline phases
}

type scenario struct {
	name string
	run  func(*bench, context.Context) error
}

// scenarios are in an order that lets neighbours share a stage.
var scenarios = []scenario{
	{"work", (*bench).work},
	{"idle", (*bench).idle},
	{"change", (*bench).change},
	{"unrelated", (*bench).unrelated},
	{"scale", (*bench).scale},
	{"restart", (*bench).restart},
	{"objects", (*bench).objects},
	{"stack", (*bench).stack},
	{"remote", (*bench).remote},
	{"rollout", (*bench).rollout},
}

func main() {
	etcd.ServeIfChild()
	b := &bench{}
	for _, s := range scenarios {
		b.scenarios = append(b.scenarios, s.name)
	}
	for _, c := range allContenders {
		b.subjects = append(b.subjects, c.name)
	}
	choose(&b.scenarios, "scenarios")
	choose(&b.subjects, "subjects")
	flag.StringVar(&b.program, "pawl", "bin/pawl", "the program to measure")
	flag.StringVar(&b.controllerFlags, "controller-flags", "", "more flags for the controller, with spaces between")
	flag.StringVar(&b.fluxDir, "flux", "", "a `folder` with "+fluxFiles+", which adds Flux as a peer")
	flag.StringVar(&b.fluxFlags, "flux-flags", "", "more flags for helm-controller, after "+strings.Join(fluxTuning, " "))
	flag.IntVar(&b.releases, "releases", 200, "how many releases; the scenarios scale and restart have ten times as many")
	flag.IntVar(&b.namespaces, "namespaces", 1, "how many namespaces they are installed in")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of the scenario work, of which the median is reported")
	flag.IntVar(&b.changes, "changes", 31, "how many single changes to time")
	flag.IntVar(&b.unrelatedObjects, "unrelated", 20_000, "how many unrelated Secrets and ConfigMaps")
	flag.IntVar(&b.clusters, "clusters", 500, "how many remote clusters")
	b.setSizes = []int{100, 1000}
	flag.Func("sets", "the `numbers` of clusters in the rollouts, with commas between (default 100,1000)", b.chooseSetSizes)
	flag.BoolVar(&b.notifier, "notifier", false, "have a Notifier send a webhook for each step")
	flag.IntVar(&b.steps, "steps", 100, "how many steps of each rollout to measure, at most")
	flag.DurationVar(&b.idleTime, "idle", 20*time.Second, "how long to watch an idle controller")
	flag.BoolVar(&b.verbose, "v", false, "break the requests, and the API server's time, down by resource and verb")
	flag.StringVar(&b.chart, "chart", "", "an SVG `file` for a bar chart of the scenario work")
	flag.StringVar(&b.profiles, "profile", "", "a `folder` for profiles of each phase: Pawl's CPU and heap, and the API server's CPU")
	flag.Parse()
	rig.Main(b.run)
}

// choose adds a flag that narrows a list of names.
func choose(names *[]string, flagName string) {
	known := *names
	usage := "some of these `names`, with commas between: " + strings.Join(known, ", ") + " (default all)"
	flag.Func(flagName, usage, func(text string) error {
		*names = strings.Split(text, ",")
		for _, name := range *names {
			if !slices.Contains(known, name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
			}
		}
		return nil
	})
}

func (b *bench) checkFlags() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; -help lists them", flag.Arg(0))
	case min(b.releases, b.rounds, b.namespaces, b.changes, b.unrelatedObjects, b.clusters, b.steps) < 1 || b.idleTime <= 0:
		return errors.New("each count, and -idle, must be above zero")
	case b.chart != "" && !slices.Contains(b.scenarios, "work"):
		return errors.New("-chart draws the scenario work; add that to -scenarios")
	case b.profiles != "":
		return os.MkdirAll(b.profiles, 0o755)
	}
	return nil
}

// findFlux leaves Flux out if its programs are not given, unless it was asked for.
func (b *bench) findFlux(ctx context.Context) (err error) {
	if b.fluxDir != "" {
		b.flux, err = openFlux(ctx, b.fluxDir)
		return err
	}
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "flux-flags" || given.Name == "subjects" && slices.ContainsFunc(b.subjects, needsFlux) {
			err = fmt.Errorf("-%s asks for Flux; give -flux a folder with %s", given.Name, fluxFiles)
		}
	})
	b.subjects = slices.DeleteFunc(b.subjects, needsFlux)
	return err
}

func (b *bench) run(ctx context.Context) (err error) {
	if err := errors.Join(b.checkFlags(), b.findFlux(ctx), meter.Supported()); err != nil {
		return err
	}
	if b.app, err = serveApp(); err != nil {
		return err
	}
	defer b.app.Close()
	defer func() { err = errors.Join(err, b.closeStage()) }()
	began := time.Now()
	for _, s := range scenarios {
		if !slices.Contains(b.scenarios, s.name) {
			continue
		}
		progress("Scenario %s, at %s", s.name, time.Since(began).Round(time.Second))
		if err := s.run(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
