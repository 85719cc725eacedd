package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/bench/internal/rig"
	"pawl.dev/pawl/internal/devcluster/fluxside"
)

const helmRepositoryKind = "HelmRepository"

// startSources gives a plane what HelmReleases need beside their controller: Flux's CRDs, and a HelmChart
// of the five objects that is Ready. They are Flux's own under -flux, and then it returns source-controller.
func (b *bench) startSources(ctx context.Context, p *plane) (running fluxProcesses, err error) {
	if b.flux == nil {
		err = p.playSourceController(ctx, b.app)
	} else {
		running, err = b.startSourceController(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	name := b.app.chart.Name()
	chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}, Spec: sourcev1.HelmChartSpec{
		ChartSelection: sourcev1.ChartSelection{Chart: name, Version: b.app.chart.Metadata.Version},
		SourceRef:      sourcev1.LocalReference{Kind: helmRepositoryKind, Name: name},
		Interval:       metav1.Duration{Duration: fluxInterval},
	}}
	_, err = running.guard(func(ctx context.Context) (time.Duration, error) {
		return p.Time(ctx, home, []string{name}, rig.Ready(1).Of(&sourcev1.HelmChartList{}), func(ctx context.Context) error {
			return p.API.Create(ctx, chart)
		})
	})(ctx)
	return running, err
}

func (p *plane) playSourceController(ctx context.Context, repo *repository) error {
	crds, err := fluxside.CRDs()
	if err == nil {
		err = p.InstallCRDs(ctx, []byte(crds))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	p.onClose(func() error { cancel(); return nil })
	charts := fluxside.NewSources(ctx, p.API).NewRepository(ctx, home)
	return charts.Add(ctx, repo.chart.Name(), repo.chart.Metadata.Version, repo.archive)
}

func (b *bench) startSourceController(ctx context.Context, p *plane) (fluxProcesses, error) {
	if err := p.InstallCRDs(ctx, []byte(b.flux.crds)); err != nil {
		return nil, err
	}
	source := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"url": b.app.URL, "interval": fluxInterval.String()},
	}}
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(helmRepositoryKind))
	source.SetNamespace(home)
	source.SetName(b.app.chart.Name())
	if err := p.API.Create(ctx, source); err != nil {
		return nil, err
	}
	storage := filepath.Join(p.dir, "artifacts")
	if err := os.Mkdir(storage, 0o700); err != nil {
		return nil, err
	}
	address, err := p.reserveAddress()
	if err != nil {
		return nil, err
	}
	process, err := b.flux.start(p, sourceController,
		"--storage-path="+storage, "--storage-addr="+address, "--storage-adv-addr="+address)
	return fluxProcesses{process}, err
}
