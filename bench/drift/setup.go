package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"testing/fstest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/bench/internal/rig"
	"pawl.dev/pawl/internal/devcluster"
)

const (
	namespace = "default"
	// settling outlasts the passes that follow the last status writes.
	settling = 3 * time.Second
)

var chart = fstest.MapFS{
	"app/Chart.yaml": {Data: []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")},
	"app/templates/objects.yaml": {Data: []byte(`apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {value: ` + declared + `}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: {{ randAlphaNum 24 | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: main, image: server}]}
`)},
}

func releaseName(i int) string { return fmt.Sprint("app-", i) }

// withReleases calls measure on a new cluster whose controller has count idle releases.
func withReleases(ctx context.Context, pawl string, count int, measure func(client.WithWatch) error) (err error) {
	cluster, err := rig.Start(ctx, pawl, devcluster.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	controller, err := rig.StartController(pawl, cluster.Kubeconfig, os.Stderr, "--trusted-namespaces="+namespace,
		"--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--log-level=warn")
	if err != nil {
		return err
	}
	defer controller.Kill()
	ctx, cancel := controller.Guard(ctx)
	defer cancel()
	if err := install(ctx, cluster, count); err != nil {
		return err
	}
	time.Sleep(settling)
	return measure(cluster.API)
}

func install(ctx context.Context, cluster *rig.Cluster, count int) error {
	archive, err := rig.Archive(chart)
	if err != nil {
		return err
	}
	spec := v1alpha1.ReleaseSpec{
		Chart: v1alpha1.Chart{Content: base64.StdEncoding.EncodeToString(archive)},
		Drift: v1alpha1.Drift{Mode: v1alpha1.DriftCorrect},
	}
	names := make([]string, count)
	for i := range names {
		names[i] = releaseName(i)
	}
	_, err = cluster.Time(ctx, namespace, names, rig.Ready(1), func(ctx context.Context) error {
		return rig.Each(ctx, 1, names, func(ctx context.Context, _ int, name string) error {
			named := metav1.ObjectMeta{Namespace: namespace, Name: name}
			return cluster.API.Create(ctx, &v1alpha1.Release{ObjectMeta: named, Spec: spec})
		})
	})
	return err
}
