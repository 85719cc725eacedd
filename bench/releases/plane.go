package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/bench/internal/etcd"
	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
	"pawl.dev/pawl/internal/devcluster"
	"pawl.dev/pawl/internal/devcluster/port"
)

const (
	// home is trusted by default, and holds the declarations.
	home = "pawl-system"
	// connections is how many requests the floor, or a writer of declarations, has in flight.
	connections    = 16
	warmUpReleases = 50
	// quietPeriod outlasts the delays after which the controller looks again at what it has done.
	quietPeriod = 3 * time.Second
)

// plane is a control plane over etcd, with an account whose requests are counted.
type plane struct {
	*rig.Cluster
	etcd *etcd.Server
	dir  string
	// account acts as the measured account, and so does the file kubeconfig.
	account    *rest.Config
	kubeconfig string
	metrics    rest.Interface
	// cleanups are run last first.
	cleanups []func() error
}

// newPlane starts a control plane, and warms it up with the floor's requests.
func (b *bench) newPlane(ctx context.Context) (*plane, error) {
	p := &plane{}
	err := p.boot(ctx, b.program)
	if err == nil {
		err = p.warmUp(ctx, newJob(b.app, "warm-up", min(warmUpReleases, b.releases), 1))
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

// withPlane calls use on a new control plane, which is the only one running.
func (b *bench) withPlane(ctx context.Context, use func(*plane) error) error {
	if err := b.closeStage(); err != nil {
		return err
	}
	p, err := b.newPlane(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(p), p.close())
}

func (p *plane) boot(ctx context.Context, program string) (err error) {
	if p.dir, err = os.MkdirTemp("", "pawl-bench-"); err != nil {
		return err
	}
	p.onClose(func() error { return os.RemoveAll(p.dir) })
	if p.etcd, err = etcd.Start(filepath.Join(p.dir, "etcd")); err != nil {
		return err
	}
	p.onClose(func() error { p.etcd.Kill(); return nil })
	if p.Cluster, err = rig.Start(ctx, program, devcluster.Options{Datastore: p.etcd.URL}); err != nil {
		return err
	}
	p.onClose(p.Stop)
	server, err := discovery.NewDiscoveryClientForConfig(p.Config)
	if err != nil {
		return err
	}
	p.metrics = server.RESTClient()
	if err := p.createNamespace(ctx, home); err != nil {
		return err
	}
	p.account = rest.AnonymousClientConfig(p.Config)
	if p.account.BearerToken, err = meter.NewAccount(ctx, p.API, home); err != nil {
		return err
	}
	p.kubeconfig = filepath.Join(p.dir, "kubeconfig")
	return clientcmd.WriteToFile(p.kubeconfigAt(p.Config.Host), p.kubeconfig)
}

// kubeconfigAt reaches the API server at an address, as the measured account.
func (p *plane) kubeconfigAt(server string) clientcmdapi.Config {
	const name = "bench"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: p.account.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: p.account.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func (p *plane) warmUp(ctx context.Context, first job) error {
	bare, err := newFloor(p)
	if err != nil {
		return err
	}
	if err := p.createNamespaces(ctx, first); err != nil {
		return err
	}
	for _, j := range first.lifeCycle() {
		if _, err := do(ctx, bare, j); err != nil {
			return err
		}
	}
	return nil
}

func (p *plane) createNamespaces(ctx context.Context, j job) error {
	names := sets.New[string]()
	for _, r := range j.releases {
		names.Insert(r.namespace)
	}
	return rig.Each(ctx, connections, sets.List(names), func(ctx context.Context, _ int, name string) error {
		return p.createNamespace(ctx, name)
	})
}

func (p *plane) createNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(p.API.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func (p *plane) requests(ctx context.Context) (meter.Requests, error) {
	return meter.CountRequests(ctx, p.metrics)
}

// settle waits until, for a quiet period, the account has asked for nothing and nobody has written. It returns the counts then.
func (p *plane) settle(ctx context.Context) (meter.Requests, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, rig.Patience, errors.New("the requests never stopped"))
	defer cancel()
	var last meter.Requests
	for changed := time.Now(); ; {
		now, err := p.requests(ctx)
		if err != nil {
			return now, errors.Join(err, context.Cause(ctx))
		}
		if added := now.Since(last); added.Total() > 0 || added.EveryonesWrites() > 0 {
			last, changed = now, time.Now()
		} else if time.Since(changed) >= quietPeriod {
			return now, nil
		}
		if err := sleep(ctx, quietPeriod/3); err != nil {
			return now, err
		}
	}
}

// reserveAddress picks one on loopback for a program that ends with the plane.
func (p *plane) reserveAddress() (string, error) {
	number, release, err := port.Reserve()
	if err != nil {
		return "", err
	}
	p.onClose(release)
	return fmt.Sprint("127.0.0.1:", number), nil
}

func (p *plane) onClose(cleanup func() error) { p.cleanups = append(p.cleanups, cleanup) }

func (p *plane) close() (err error) {
	for _, cleanup := range slices.Backward(p.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
