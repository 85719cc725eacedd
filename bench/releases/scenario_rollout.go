package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing/fstest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
)

const setName = "rollout"

// tinyChart leaves a step little to do but the set's own work.
var tinyChart = fstest.MapFS{
	"tiny/Chart.yaml": {Data: []byte("{apiVersion: v2, name: tiny, version: 1.0.0}")},
	"tiny/templates/settings.yaml": {Data: []byte(`apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  setting: {{ .Values.setting }}
`)},
}

func (b *bench) chooseSetSizes(text string) error {
	b.setSizes = nil
	for word := range strings.SplitSeq(text, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < 1 {
			return fmt.Errorf("%q is not a number above zero", word)
		}
		b.setSizes = append(b.setSizes, size)
	}
	return nil
}

// rollout measures the controller's CPU for each step of a change that goes to one Cluster at a time.
// Each Cluster is the local one, with an override for its release's name.
func (b *bench) rollout(ctx context.Context) error {
	archive, err := rig.Archive(tinyChart)
	if err != nil {
		return err
	}
	repo, err := serve(archive, b.app.values)
	if err != nil {
		return err
	}
	defer repo.Close()
	rows := [][]string{{"Clusters", "Steps", "Time each", "CPU each", "Against the first", "Requests each", "API server CPU each"}}
	var first time.Duration
	for _, size := range b.setSizes {
		var p phase
		err := b.withPlane(ctx, func(hub *plane) (err error) {
			p, err = b.measureRollout(ctx, hub, newJob(repo, "cluster", size, 1))
			return err
		})
		if err != nil {
			return err
		}
		first = cmp.Or(first, p.each(p.cpu))
		rows = append(rows, []string{
			fmt.Sprint(size), fmt.Sprint(p.operations), duration(p.each(p.took)), duration(p.each(p.cpu)),
			fmt.Sprintf("%.2fx", p.each(p.cpu).Seconds()/first.Seconds()), fmt.Sprintf("%.1f", p.requestsEach()),
			duration(p.each(p.servers.apiServer)),
		})
	}
	fmt.Print("## A rollout, one cluster at a time\n\n")
	printTable(rows)
	return nil
}

func (b *bench) measureRollout(ctx context.Context, hub *plane, j job) (result phase, _ error) {
	s, err := b.startPawl(ctx, hub)
	if err != nil {
		return result, err
	}
	if b.notifier {
		if err := addNotifier(ctx, hub); err != nil {
			return result, err
		}
	}
	set, names := setOf(j)
	// await times a write until the Releases of the first clusters have reached a job's revision.
	await := func(j job, clusters int, write func(context.Context) error) (time.Duration, error) {
		ctx, cancel := s.controller.Guard(ctx)
		defer cancel()
		took, err := hub.Time(ctx, home, names[:clusters], rig.Ready(int64(j.revision)), write)
		return took, s.explain(err)
	}
	_, err = await(j, len(names), func(ctx context.Context) error {
		err := rig.Each(ctx, connections, j.releases, func(ctx context.Context, _ int, r release) error {
			return hub.API.Create(ctx, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: r.name}})
		})
		return errors.Join(err, hub.API.Create(ctx, set))
	})
	if err != nil {
		return result, err
	}
	before, err := s.settle(ctx)
	if err != nil {
		return result, err
	}
	j, result.operations = j.upgraded(), min(b.steps, len(names))
	saveProfile, err := b.profileController(ctx, s, j)
	if err != nil {
		return result, err
	}
	// Render children do the same for a step of any set.
	cpu, servers := meter.CPU(s.controller.PID()), hub.cpuSince(serverCPU{})
	result.took, err = await(j, result.operations, func(ctx context.Context) error {
		change := `{"spec":{"template":{"spec":{"values":` + j.values() + `}}}}`
		return hub.API.Patch(ctx, set, client.RawPatch(types.MergePatchType, []byte(change)))
	})
	result.cpu, result.servers = meter.CPU(s.controller.PID())-cpu, hub.cpuSince(servers)
	after, countErr := hub.requests(ctx)
	result.requests = after.Since(before)
	return result, errors.Join(err, countErr, saveProfile())
}

// addNotifier covers the declarations, for a receiver that takes everything.
func addNotifier(ctx context.Context, hub *plane) error {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	hub.onClose(func() error { receiver.Close(); return nil })
	return hub.API.Create(ctx, &v1alpha1.Notifier{
		ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: setName},
		Spec:       v1alpha1.NotifierSpec{Type: v1alpha1.NotifyWebhook, URL: receiver.URL},
	})
}

// setOf returns a set that has a job's releases, and the names of its Releases in the order in which they change.
func setOf(j job) (set *v1alpha1.ReleaseSet, names []string) {
	set = &v1alpha1.ReleaseSet{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: setName}}
	set.Spec.Clusters = []v1alpha1.ClusterMatch{{Selector: &metav1.LabelSelector{}}}
	set.Spec.Rollout.MaxUnavailable = new(intstr.FromInt32(1))
	set.Spec.Template.Spec = v1alpha1.ReleaseSpec{
		Chart:  v1alpha1.Chart{Repo: j.repo.URL, Name: j.repo.chart.Name(), Version: j.repo.chart.Metadata.Version},
		Values: &runtime.RawExtension{Raw: []byte(j.values())},
	}
	for _, r := range j.releases {
		names = append(names, setName+"."+r.name)
		set.Spec.Overrides = append(set.Spec.Overrides, v1alpha1.Override{
			Clusters: []v1alpha1.ClusterMatch{{Names: []string{r.name}}},
			Spec:     &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"releaseName":%q}`, r.name)},
		})
	}
	return set, names
}
