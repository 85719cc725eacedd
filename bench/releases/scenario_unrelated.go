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
	objects := make([]client.Object, count)
	for i := range objects {
		meta := metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprint("object-", i), Labels: map[string]string{"team": "other"},
		}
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
