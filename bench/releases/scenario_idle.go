package main

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
)

// idle counts the requests of a controller that has nothing to do.
func (b *bench) idle(ctx context.Context) error {
	s, err := b.settled(ctx, b.releases)
	if err != nil {
		return err
	}
	before, err := s.requests(ctx)
	if err != nil {
		return err
	}
	cpu := s.pawl.cpu()
	if err := sleep(ctx, b.idleTime); err != nil {
		return err
	}
	cpu = s.pawl.cpu() - cpu
	after, err := s.requests(ctx)
	if err != nil {
		return err
	}
	// A controller that had ended would have asked for nothing either.
	if _, err := s.pawl.settle(ctx); err != nil {
		return err
	}
	sent := after.Since(before)
	fmt.Printf("## %d idle releases for %s\n\n", b.releases, b.idleTime)
	printVerdicts(
		none("Requests", sent.Total()),
		figure("Renewals of the lease", fmt.Sprint(sent.Leases)),
		figure("CPU", duration(cpu)),
	)
	b.printRequests("Idle", sent, b.releases)
	return nil
}

const unrelatedBytes = 1024

// unrelated measures the memory that other people's Secrets and ConfigMaps cost the controller.
func (b *bench) unrelated(ctx context.Context) error {
	s, err := b.settled(ctx, b.releases)
	if err != nil {
		return err
	}
	// A controller that had worked would have a grown heap, with room to hide them in.
	_, without, err := s.restart(ctx, nothing)
	if err != nil {
		return err
	}
	_, arriving, err := s.observe(ctx, func() error { return s.createUnrelated(ctx, b.unrelatedObjects) })
	if err != nil {
		return err
	}
	_, present, err := s.restart(ctx, nothing)
	if err != nil {
		return err
	}
	added := func(measure string, peak meter.MiB) verdict {
		return verdict{measure, fmt.Sprintf("%+.0f MiB", float64(peak-without)), "under +30 MiB", peak-without < 30}
	}
	fmt.Printf("## %d unrelated Secrets and ConfigMaps, beside %d releases\n\n", b.unrelatedObjects, b.releases)
	printVerdicts(
		figure("Peak memory of a restart without them", without.String()),
		added("While they are created", arriving),
		added("In a restart with them", present),
	)
	return nil
}

// createUnrelated makes Secrets and ConfigMaps in equal numbers.
func (p *plane) createUnrelated(ctx context.Context, count int) error {
	const namespace = "unrelated"
	if err := p.createNamespace(ctx, namespace); err != nil {
		return err
	}
	data := map[string]string{"data": strings.Repeat("x", unrelatedBytes)}
	labels := map[string]string{"team": "other"}
	objects := make([]client.Object, count)
	for i := range objects {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("object-", i), Labels: labels}
		if i%2 == 0 {
			objects[i] = &corev1.Secret{ObjectMeta: meta, StringData: data}
		} else {
			objects[i] = &corev1.ConfigMap{ObjectMeta: meta, Data: data}
		}
	}
	// The client decodes the answer into the object, so each needs a map of its own.
	return rig.Each(ctx, connections, objects, func(ctx context.Context, _ int, object client.Object) error {
		return p.API.Create(ctx, object.DeepCopyObject().(client.Object))
	})
}
