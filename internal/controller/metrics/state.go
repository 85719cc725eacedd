// Package metrics tells Prometheus where each declaration stands, and how operations went.
// Names and labels are a public interface, which docs/guides/monitor.md lists.
package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/generator"
)

// cachePatience bounds the wait for a cache that is still being filled.
const cachePatience = 5 * time.Second

func perDeclaration(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("pawl_declaration_"+name, help, append([]string{"kind", "namespace", "name"}, labels...), nil)
}

var (
	stateGauge     = perDeclaration("state", "1 for the state that a declaration is in.", "state", "reason")
	driftedGauge   = perDeclaration("drifted", "1 if a release has been changed behind its declaration, else 0.")
	unhealthyGauge = perDeclaration("unhealthy", "1 if an object of a deployed release is not healthy, else 0.")
	revisionGauge  = perDeclaration("revision", "The number of the release's newest Helm revision.")
	infoGauge      = perDeclaration("info", "1, with the release and the chart of its newest revision.",
		"release", "target_namespace", "chart", "chart_version")
	releasesGauge = perDeclaration("releases",
		"The releases of a ReleaseSet, GitRepo or HelmOp that are desired, ready, failed or drifted.", "status")
	pollGauge = perDeclaration("poll_failing",
		"1 while the source of a ReleaseSet, GitRepo or HelmOp cannot be asked for a newer version, else 0.")
)

// State collects the state of each declaration from a cache, at each scrape.
// It keeps nothing, so a series ends with its declaration.
type State struct {
	Cache      client.Reader
	Shard      labels.Selector
	FrontEnds  []kinds.FrontEnd
	Generators []generator.Kind
}

// Describe implements prometheus.Collector.
func (s *State) Describe(out chan<- *prometheus.Desc) {
	gauges := []*prometheus.Desc{stateGauge, driftedGauge, unhealthyGauge, revisionGauge, infoGauge, releasesGauge, pollGauge}
	for _, gauge := range gauges {
		out <- gauge
	}
}

// Collect implements prometheus.Collector.
func (s *State) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cachePatience)
	defer cancel()
	var err error
	for _, front := range s.FrontEnds {
		kind := front.Kind()
		err = errors.Join(err, s.each(ctx, kind.NewList(), func(object client.Object) {
			if front.Serves(object) {
				series{out, kind.Kind, object}.ofRelease(front.Summarize(object))
			}
		}))
	}
	for _, kind := range s.Generators {
		err = errors.Join(err, s.each(ctx, kind.NewList(), func(object client.Object) {
			series{out, kind.Name, object}.ofGenerator(kind.Standing(object))
		}))
	}
	if err != nil {
		// A failed scrape is noticed. Missing series would end their alerts.
		out <- prometheus.NewInvalidMetric(stateGauge, err)
	}
}

func (s *State) each(ctx context.Context, list client.ObjectList, visit func(client.Object)) error {
	inShard := client.MatchingLabelsSelector{Selector: s.Shard}
	if err := s.Cache.List(ctx, list, client.UnsafeDisableDeepCopy, inShard); meta.IsNoMatchError(err) {
		return nil // A kind whose CRD is optional has no objects without it.
	} else if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		visit(item.(client.Object))
		return nil
	})
}

// series sends those of one declaration.
type series struct {
	out    chan<- prometheus.Metric
	kind   string
	object client.Object
}

func (s series) ofRelease(summary kinds.Summary) {
	s.send(stateGauge, 1, string(summary.State), summary.Reason)
	s.send(driftedGauge, oneIf(summary.Drifted))
	s.send(unhealthyGauge, oneIf(summary.Unhealthy != ""))
	s.send(revisionGauge, int(summary.Revision))
	s.send(infoGauge, 1, summary.ReleaseName, summary.TargetNamespace, summary.Chart.Name, summary.Chart.Version)
}

func (s series) ofGenerator(standing generator.Standing) {
	s.send(stateGauge, 1, string(standing.State), standing.Reason)
	s.send(driftedGauge, oneIf(standing.Drifted > 0))
	s.send(unhealthyGauge, oneIf(standing.Unhealthy > 0))
	s.send(pollGauge, oneIf(standing.PollFailing))
	s.send(releasesGauge, standing.Desired, "desired")
	s.send(releasesGauge, standing.Ready, "ready")
	s.send(releasesGauge, standing.Failed, "failed")
	s.send(releasesGauge, standing.Drifted, "drifted")
}

func (s series) send(gauge *prometheus.Desc, value int, labels ...string) {
	// Only a label that is not UTF-8 is refused, and the API server sends none.
	labels = append([]string{s.kind, s.object.GetNamespace(), s.object.GetName()}, labels...)
	s.out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), labels...)
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
