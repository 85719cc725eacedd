// Package rig sets up what benchmarks of the controller share: a control plane
// with Pawl's CRDs, the controller's process, and releases that are waited for.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/devcluster"
)

// Patience is how long a benchmark waits without seeing progress.
const Patience = 5 * time.Minute

// Main runs a benchmark until it ends or is interrupted, and exits if it fails.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// Cluster is a control plane with Pawl's CRDs.
type Cluster struct {
	*devcluster.Cluster
	// API acts as an administrator, with no rate limit.
	API client.WithWatch
}

// Start starts a cluster for the program pawl.
func Start(ctx context.Context, pawl string, options devcluster.Options) (*Cluster, error) {
	ctrllog.SetLogger(logr.Discard())
	crds, err := exec.CommandContext(ctx, pawl, "manifests", "--crds-only").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w; build it with make", pawl, err)
	}
	c := &Cluster{}
	options.PriorityAndFairness = true // Its metrics count the requests.
	if c.Cluster, err = devcluster.Start(ctx, options); err != nil {
		return nil, err
	}
	if err := errors.Join(c.InstallCRDs(ctx, crds), c.connect()); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// InstallCRDs returns once they are served.
func (c *Cluster) InstallCRDs(ctx context.Context, crds []byte) error {
	commands := [][]string{{"apply", "--server-side", "-f", "-"}, {"wait", "--for=condition=Established", "crd", "--all"}}
	for _, args := range commands {
		kubectl := exec.CommandContext(ctx, c.Tools.Kubectl, append(args, "--kubeconfig="+c.Kubeconfig, "--cache-dir=")...)
		kubectl.Stdin = bytes.NewReader(crds)
		if output, err := kubectl.CombinedOutput(); err != nil {
			return fmt.Errorf("install the CRDs: %w\n%s", err, output)
		}
	}
	return nil
}

func (c *Cluster) connect() (err error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme, helmv2.AddToScheme, sourcev1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	config := rest.CopyConfig(c.Config)
	config.QPS = -1
	c.API, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}
