package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	corpusVariable = "PAWL_CHART_CORPUS"
	stackChart     = "kube-prometheus-stack"
	stackUpgrades  = 3
)

func retention(revision int) string { return fmt.Sprint(10+revision, "d") }

// stack times upgrades of a large public chart.
func (b *bench) stack(ctx context.Context) error {
	corpus := os.Getenv(corpusVariable)
	if corpus == "" {
		fmt.Printf("## %s\n\nSkipped. Set %s to a folder that holds %[1]s-VERSION.tgz.\n\n", stackChart, corpusVariable)
		return nil
	}
	repo, err := serveStack(corpus)
	if err != nil {
		return err
	}
	defer repo.Close()
	var results []result
	upgrades := map[string]phase{}
	for _, c := range contenders {
		if c.name == floorName {
			continue
		}
		err := b.withSubject(ctx, c, func(p *plane, s subject) error {
			middle, err := b.upgradeStack(ctx, p, s, newJob(repo, "stack", 1, 1))
			results, upgrades[c.name] = append(results, result{c.title, phases{middle}}), middle
			return err
		})
		if err != nil {
			return err
		}
	}
	fmt.Printf("## %s %s\n\nThe median of %d upgrades that change Prometheus's retention. "+
		"Each runs the chart's hooks, and waits for nothing else.\n\n",
		stackChart, repo.chart.Metadata.Version, stackUpgrades)
	b.printPhases(results...)
	own, hasOwn := upgrades[pawlName]
	if other, hasOther := upgrades[helmName]; hasOwn && hasOther {
		printVerdicts(ratioAtMost("An upgrade, to the helm CLI", own.took, other.took, 0.5),
			verdict{"Its peak memory", own.peak.String(), "under the helm CLI's " + other.peak.String(), own.peak < other.peak})
	}
	return nil
}

func serveStack(corpus string) (*repository, error) {
	names, err := filepath.Glob(filepath.Join(corpus, stackChart+"-*.tgz"))
	if err != nil || len(names) != 1 {
		return nil, fmt.Errorf("%s=%s holds %d files named %s-VERSION.tgz; leave one there, or unset it",
			corpusVariable, corpus, len(names), stackChart)
	}
	archive, err := os.ReadFile(names[0])
	if err != nil {
		return nil, err
	}
	return serve(archive, func(revision int) string {
		return fmt.Sprintf(`{"prometheus":{"prometheusSpec":{"retention":%q}}}`, retention(revision))
	})
}

// upgradeStack installs the chart, and returns the upgrade that took the median time.
func (b *bench) upgradeStack(ctx context.Context, p *plane, s subject, j job) (phase, error) {
	if err := p.createNamespaces(ctx, j); err != nil {
		return phase{}, err
	}
	if _, err := b.measure(ctx, p, s, j); err != nil {
		return phase{}, err
	}
	var upgrades phases
	for range stackUpgrades {
		j = j.upgraded()
		measured, err := b.measure(ctx, p, s, j)
		if err != nil {
			return phase{}, err
		}
		upgrades = append(upgrades, measured)
	}
	return medianBy(upgrades, func(p phase) time.Duration { return p.took }), p.verifyStack(ctx, j)
}

func (p *plane) verifyStack(ctx context.Context, j job) error {
	found, err := p.records(ctx)
	if err != nil {
		return err
	}
	servers := &unstructured.UnstructuredList{}
	servers.SetAPIVersion("monitoring.coreos.com/v1")
	servers.SetKind("PrometheusList")
	if err := p.API.List(ctx, servers); err != nil {
		return err
	}
	for _, server := range servers.Items {
		value, _, _ := unstructured.NestedString(server.Object, "spec", "retention")
		found.add(server.GetLabels()["release"], "retention", value)
	}
	wanted := wantedRecords(j)
	wanted["retention"] = retention(j.revision)
	return found.compare(j, wanted)
}
