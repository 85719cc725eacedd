// Package devcluster runs a real Kubernetes control plane on loopback, with a
// simulated node, for tests and local development. It needs neither Docker nor
// root, and never reads or writes the user's kubeconfig.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/devcluster/node"
	"pawl.dev/pawl/internal/devcluster/port"
	"pawl.dev/pawl/internal/devcluster/tools"
	"pawl.dev/pawl/internal/fault"
)

// Reasons why a cluster could not start or keep running.
const (
	ReasonDirUnusable     fault.Reason = "ClusterDirUnusable"
	ReasonComponentFailed fault.Reason = "ClusterComponentFailed"
)

// Options configure a cluster.
type Options struct {
	// Dir holds the cluster's files. Each start replaces the cluster that last
	// used it. If empty, a temporary folder is used, which Stop removes.
	Dir string
	// Progress receives a line for each slow step, and may be nil.
	Progress io.Writer
	// Datastore is the etcd URLs, with commas between, that the API server
	// uses in place of a pawl-store of the cluster's own.
	Datastore string
	// Contents are keys that the cluster's own datastore holds before any server
	// starts, as after a restore. Objects that arrive so keep their UIDs.
	Contents map[string][]byte
	// PriorityAndFairness turns that on, as in a real cluster.
	PriorityAndFairness bool
}

// Cluster is a running control plane.
type Cluster struct {
	// Config acts as an administrator, with a rate limit too high to matter.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same rights. It exists only
	// once the cluster is ready, and until Stop.
	Kubeconfig string
	// BinDir holds kubectl, helm (version 4) and helm3, and belongs at the front of PATH.
	BinDir string
	Tools  tools.Set
	Node   *node.Node

	dir    *workDir
	client kubernetes.Interface
	// health is cancelled, with the cause, when a component ends by itself.
	health context.Context
	fail   context.CancelCauseFunc

	// mutex keeps a restart and Stop apart.
	mutex                        sync.Mutex
	apiServer, controllerManager *component
	stopped                      bool
	// cleanups undo the start, last first.
	cleanups []func() error
}

// Start starts a new cluster and waits until it can run workloads. ctx
// bounds only the start; the cluster runs until Stop, or until this process ends.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	set, err := tools.Ensure(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	return startWith(ctx, set, options)
}

func startWith(ctx context.Context, set tools.Set, options Options) (*Cluster, error) {
	progress := cmp.Or(options.Progress, io.Discard)
	dir, err := claimWorkDir(options.Dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Kubeconfig: dir.kubeconfig(), BinDir: dir.file("bin"), Tools: set, dir: dir}
	c.health, c.fail = context.WithCancelCause(context.Background())
	c.onStop(dir.release)

	began := time.Now()
	fmt.Fprintf(progress, "Starting Kubernetes %s in %s\n", tools.KubernetesVersion, dir.root)
	if err := c.boot(ctx, options); err != nil {
		return nil, errors.Join(err, c.cleanUp())
	}
	fmt.Fprintf(progress, "Ready at %s after %.1fs\n", c.Config.Host, time.Since(began).Seconds())
	return c, nil
}

func (c *Cluster) boot(ctx context.Context, options Options) error {
	keys, err := newPKI(c.dir)
	if err != nil {
		return fmt.Errorf("create certificates: %w", err)
	}
	datastoreURL := options.Datastore
	if datastoreURL == "" {
		if datastoreURL, err = c.startDatastore(ctx, options.Contents); err != nil {
			return err
		}
	}
	if err := c.startAPIServer(ctx, keys, datastoreURL, options.PriorityAndFairness); err != nil {
		return err
	}
	if err := c.startControllers(keys); err != nil {
		return err
	}
	if err := c.startNode(ctx, keys); err != nil {
		return err
	}
	if err := c.await(ctx, controllerManagerName, c.controllersAreWorking); err != nil {
		return err
	}
	if err := c.dir.linkTools(c.Tools); err != nil {
		return err
	}
	return writeKubeconfig(c.Kubeconfig, c.Config)
}

func (c *Cluster) startAPIServer(ctx context.Context, keys *pki, datastoreURL string, queued bool) error {
	if err := c.startEgressGate(keys); err != nil {
		return err
	}
	number, releasePort, err := port.Reserve()
	if err != nil {
		return fmt.Errorf("reserve a port: %w", err)
	}
	c.onStop(releasePort)

	c.Config = keys.adminConfig(fmt.Sprintf("https://%s:%d", loopback, number), adminUser)
	if c.client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	args := apiServerArgs(c.dir, keys, datastoreURL, number)
	if !queued {
		args = append(args, unqueuedArgs...)
	}
	c.apiServer = c.newComponent(apiServerName, c.Tools.KubeAPIServer, args)
	return c.launchAPIServer(ctx)
}

func (c *Cluster) launchAPIServer(ctx context.Context) error {
	if err := c.apiServer.start(); err != nil {
		return err
	}
	return c.await(ctx, apiServerName, func(ctx context.Context) error {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (c *Cluster) startControllers(keys *pki) error {
	for _, name := range []string{controllerManagerName, schedulerName} {
		config := keys.adminConfig(c.Config.Host, systemUser(name))
		if err := writeKubeconfig(c.dir.componentKubeconfig(name), config); err != nil {
			return err
		}
	}
	c.controllerManager = c.newComponent(controllerManagerName, c.Tools.KubeControllerManager, controllerManagerArgs(c.dir, keys))
	scheduler := c.newComponent(schedulerName, c.Tools.KubeScheduler, controllerArgs(c.dir, schedulerName))
	return errors.Join(c.controllerManager.start(), scheduler.start())
}

func (c *Cluster) startNode(ctx context.Context, keys *pki) error {
	log, err := c.dir.openLog("node")
	if err != nil {
		return err
	}
	c.onStop(log.Close)
	config := keys.adminConfig(c.Config.Host, nodeUser)
	config.UserAgent = "kubelet" // It names the field manager.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	c.Node, err = node.Join(ctx, node.Options{
		Client:  client,
		TLS:     keys.serverTLS(),
		Version: "v" + tools.KubernetesVersion,
		Log:     slog.New(slog.NewTextHandler(log, nil)),
	})
	if err != nil {
		return err
	}
	c.onStop(func() error { c.Node.Stop(); return nil })
	return nil
}

// controllersAreWorking looks for the two products of the controller manager
// that a first request may need: without them pods are refused, and the
// built-in roles grant nothing.
func (c *Cluster) controllersAreWorking(ctx context.Context) error {
	if _, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	admin, err := c.client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
	if err != nil {
		return err
	}
	// Reading pods reaches admin last, by way of view and edit.
	for _, rule := range admin.Rules {
		if slices.Contains(rule.Resources, "pods") && slices.Contains(rule.Verbs, "get") {
			return nil
		}
	}
	return errors.New("the ClusterRole admin has not been aggregated")
}

// RestartAPIServer kills the API server, starts it again with the same port,
// certificates and data, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stopped {
		return errors.New("cannot restart the API server of a stopped cluster")
	}
	c.apiServer.kill()
	return c.launchAPIServer(ctx)
}

// PIDs identifies the busy processes, so that a benchmark can tell what they use.
func (c *Cluster) PIDs() (apiServer, controllerManager int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.apiServer.pid, c.controllerManager.pid
}

// Failed is closed if a process of the control plane ends by itself. Stop then returns the cause.
func (c *Cluster) Failed() <-chan struct{} { return c.health.Done() }

// Stop ends the cluster at once. Later calls do nothing.
func (c *Cluster) Stop() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	return errors.Join(context.Cause(c.health), c.cleanUp())
}

func (c *Cluster) onStop(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

func (c *Cluster) cleanUp() error {
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}
