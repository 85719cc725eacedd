// Command drift measures how soon Pawl repairs a hand edit, beside the time
// that any write takes to reach a watch. docs/reference/drift.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/bench/internal/rig"
)

const (
	declared = "declared"
	// probe is a ConfigMap that belongs to no release.
	probe = "probe"
	// pause lets the event and the status that follow a repair pass before the next edit.
	pause = 100 * time.Millisecond
)

func main() {
	pawl := flag.String("pawl", "bin/pawl", "the program to measure")
	releases := flag.Int("releases", 100, "releases that the controller watches")
	edits := flag.Int("edits", 100, "edits to time, each of the next release")
	flag.Parse()
	rig.Main(func(ctx context.Context) error { return run(ctx, *pawl, *releases, *edits) })
}

func run(ctx context.Context, pawl string, releases, edits int) error {
	// Many more edits of one object would be a fight, in which Pawl backs off.
	if releases < 1 || edits < 1 || edits > 5*releases {
		return errors.New("give at least one release, and from one edit to five for each release")
	}
	return withReleases(ctx, pawl, releases, func(api client.WithWatch) error {
		if err := api.Create(ctx, configMap(probe)); err != nil {
			return err
		}
		changes, err := api.Watch(ctx, &corev1.ConfigMapList{}, client.InNamespace(namespace))
		if err != nil {
			return err
		}
		defer changes.Stop()
		var repairs, trips []time.Duration
		for i := range edits {
			value := fmt.Sprint("edit-", i)
			trip, err := timeEdit(ctx, api, changes, probe, value, value)
			if err != nil {
				return err
			}
			repair, err := timeEdit(ctx, api, changes, releaseName(i%releases), value, declared)
			if err != nil {
				return err
			}
			repairs, trips = append(repairs, repair), append(trips, trip)
			time.Sleep(pause)
		}
		fmt.Printf("| %d edits among %d releases | Median | Worst |\n|---|---|---|\n", edits, releases)
		printRow("From an edit to its repair", repairs)
		printRow("From a write to its own watch event", trips)
		return nil
	})
}

// timeEdit sets a ConfigMap's value, and returns how long it is until the watch has shown that edit and then the value wanted.
func timeEdit(ctx context.Context, api client.Client, edits watch.Interface, name, value, wanted string) (time.Duration, error) {
	began := time.Now()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"value":%q}}`, value))
	if err := api.Patch(ctx, configMap(name), patch, client.FieldOwner("kubectl-edit")); err != nil {
		return 0, err
	}
	timeout := time.After(rig.Patience)
	for edited := false; ; {
		select {
		case change := <-edits.ResultChan():
			seen, isConfigMap := change.Object.(*corev1.ConfigMap)
			if !isConfigMap {
				return 0, errors.New("the watch ended")
			}
			if seen.Name != name {
				continue
			}
			if edited = edited || seen.Data["value"] == value; edited && seen.Data["value"] == wanted {
				return time.Since(began), nil
			}
		case <-timeout:
			return 0, fmt.Errorf("ConfigMap %s did not become %q within %s", name, wanted, rig.Patience)
		}
	}
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func printRow(measure string, times []time.Duration) {
	slices.Sort(times)
	fmt.Printf("| %s | %.1f ms | %.1f ms |\n", measure, times[len(times)/2].Seconds()*1000, times[len(times)-1].Seconds()*1000)
}
