package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"pawl.dev/pawl/bench/internal/meter"
)

const (
	kubeconfigKey = "value"
	// fleetSize is the number of clusters that the figures are scaled up to.
	fleetSize = 10_000
)

// remote measures what the controller needs for each further cluster. All are one
// API server, behind a forwarder.
func (b *bench) remote(ctx context.Context) error {
	return b.withPlane(ctx, func(hub *plane) error {
		far, err := b.newPlane(ctx)
		if err != nil {
			return err
		}
		return errors.Join(b.measureRemotes(ctx, hub, far), far.close())
	})
}

func (b *bench) measureRemotes(ctx context.Context, hub, far *plane) error {
	s, err := b.startPawl(ctx, hub)
	if err != nil {
		return err
	}
	// Some work in its own cluster first, so that a first render's cost is not put down to the clusters.
	if _, err := b.measureAll(ctx, hub, s, []job{newJob(b.app, "near", min(warmUpReleases, b.clusters), 1)}); err != nil {
		return err
	}
	j := newJob(b.app, "far", b.clusters, b.clusters)
	doors, err := newForwarder(far)
	if err != nil {
		return err
	}
	hub.onClose(doors.close)
	if err := errors.Join(far.createNamespaces(ctx, j), addClusters(ctx, hub, far, doors, j.releases)); err != nil {
		return err
	}
	before, err := far.requests(ctx)
	if err != nil {
		return err
	}
	// Render children come and go, and hold nothing for a cluster.
	base := meter.Memory(s.controller.PID())
	stopSampling := meter.SamplePeak(meter.SamplePeriod, func() []int { return []int{s.controller.PID()} })
	saveProfile, err := b.profileController(ctx, s, j)
	if err == nil {
		_, err = do(ctx, s, j)
	}
	peak := stopSampling()
	if err != nil {
		return err
	}
	// The remote API server never falls quiet, since Pawl probes each cluster.
	if _, err := s.settle(ctx); err != nil {
		return err
	}
	installed, err := far.requests(ctx)
	if err == nil {
		err = sleep(ctx, b.idleTime)
	}
	if err != nil {
		return err
	}
	memory, open := meter.Memory(s.controller.PID()), doors.open.Load()
	later, err := far.requests(ctx)
	if err := errors.Join(err, saveProfile(), far.verify(ctx, j)); err != nil {
		return err
	}

	row := func(measure string, fixed, added float64) []string {
		each := added / float64(b.clusters)
		return []string{
			measure, fmt.Sprintf("%.0f", fixed), fmt.Sprintf("%.0f", fixed+added),
			fmt.Sprintf("%.2f", each), fmt.Sprintf("%.0f", fixed+fleetSize*each),
		}
	}
	fmt.Printf("## %d remote clusters\n\nEach has one release.\n\n", b.clusters)
	printTable([][]string{
		{"Measure", "With none", fmt.Sprint("With ", b.clusters), "For each", fmt.Sprintf("With %d, extrapolated", fleetSize)},
		row("Memory of the controller's own process, in MiB", float64(base), float64(memory-base)),
		row("The same at its peak, while all are installed at once", float64(base), float64(peak-base)),
		row("Connections to them", 0, float64(open)),
		row("Watches on them", 0, float64(later.Since(before).Watches)),
		row("Requests to them in an idle minute", 0, float64(later.Since(installed).Total())/b.idleTime.Minutes()),
	})
	return nil
}

// addClusters gives each release a kubeconfig of its own.
func addClusters(ctx context.Context, hub, far *plane, doors *forwarder, releases []release) error {
	for i, r := range releases {
		address, authority := doors.add(r.namespace)
		config := far.kubeconfigAt(address)
		config.Clusters[config.CurrentContext].CertificateAuthorityData = authority
		kubeconfig, err := clientcmd.Write(config)
		if err != nil {
			return err
		}
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: r.name},
			Data:       map[string][]byte{kubeconfigKey: kubeconfig},
		}
		if err := hub.API.Create(ctx, secret); err != nil {
			return err
		}
		releases[i].kubeconfig = secret.Name
	}
	return nil
}
