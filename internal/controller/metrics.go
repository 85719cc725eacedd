package controller

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"pawl.dev/pawl/internal/controller/metrics"
	"pawl.dev/pawl/internal/version"
)

// addMetrics reports on declarations only while this replica leads, so that each has one set of series.
func addMetrics(mgr manager.Manager, options Options) (*metrics.Work, error) {
	state := &metrics.State{Cache: mgr.GetCache(), Shard: options.Shard}
	var kinds []string
	for _, api := range options.APIs {
		if api.FrontEnd != nil {
			state.FrontEnds, kinds = append(state.FrontEnds, api.FrontEnd), append(kinds, api.FrontEnd.Kind().Kind)
		}
		state.Generators = append(state.Generators, api.Generators...)
	}
	factory := promauto.With(ctrlmetrics.Registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "pawl_build_info", Help: "1, with the version of Pawl.",
		ConstLabels: prometheus.Labels{"version": version.Get().Version},
	}).Set(1)
	leader := factory.NewGauge(prometheus.GaugeOpts{
		Name: "pawl_leader", Help: "1 while this replica serves its shard, and 0 on standby.",
		ConstLabels: prometheus.Labels{"shard": options.Shard.String()},
	})
	return metrics.NewWork(ctrlmetrics.Registry, kinds), mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := ctrlmetrics.Registry.Register(state); err != nil {
			return err
		}
		leader.Set(1)
		<-ctx.Done()
		leader.Set(0)
		ctrlmetrics.Registry.Unregister(state)
		return nil
	}))
}
