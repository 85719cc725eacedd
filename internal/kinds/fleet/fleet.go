// Package fleet serves Fleet's GitRepo, HelmOp, Cluster and ClusterGroup by writing ReleaseSets and Pawl's own Clusters.
//
// A GitRepo or HelmOp is the [Owner] of its bundles' sets.
// Five controllers share the work, so that none waits for another's network: poll pins each owner to a commit or version,
// generate writes the ReleaseSets of that pin, mirror writes the Clusters, schedule reports on the Schedules,
// and report writes the other statuses.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

const (
	// sourceWorkers is how many repositories can be slow before another has to wait.
	sourceWorkers = 256
	// apiWorkers bounds the work that waits only for the API server.
	apiWorkers = 8

	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 15 * time.Second
	// reportDelay joins the changes that come together into one write of status.
	reportDelay = 200 * time.Millisecond
)

// service is what the controllers share.
type service struct {
	generator.Shared
	options Options
	cache   cache.Cache
	secrets secretStore
	// system caches what shows whether Fleet runs, and the names of all CRDs.
	system cache.Cache
	notes  noteStore
	// told holds, by namespace, the versions of the unserved objects that have been reported.
	told sync.Map
	// nextReport holds, by namespace, the time before which it is not reported on again.
	nextReport sync.Map
	// writers holds a token for each owner whose sets are being written.
	writers chan struct{}
}

// Add runs the controllers while the manager leads.
func Add(mgr manager.Manager, shared generator.Shared, options Options) error {
	for _, kind := range []string{"GitRepo", "Cluster", "ClusterGroup"} {
		if _, err := mgr.GetRESTMapper().RESTMapping(fleetv1.GroupVersion.WithKind(kind).GroupKind()); meta.IsNoMatchError(err) {
			return errors.New("the cluster lacks Fleet's CRDs; install them: " +
				"pawl manifests --crds-only --compat=fleet | kubectl apply --server-side -f -")
		}
	}
	system, err := addSystemCache(mgr)
	if err != nil {
		return err
	}
	s := &service{Shared: shared, options: options, cache: mgr.GetCache(), secrets: shared.Live, system: system}
	s.writers = make(chan struct{}, apiWorkers)
	named := func(name string, workers int) *builder.Builder {
		retries := generator.Options(workers, firstRetryDelay, maxRetryDelay)
		return builder.ControllerManagedBy(mgr).Named("fleet-" + name).WithOptions(retries)
	}
	for kind, prefix := range map[*OwnerKind]string{gitRepos: "", helmOps: "helmop-"} {
		err = errors.Join(err,
			s.watchOwners(named(prefix+"poll", sourceWorkers), kind, changesDeclaration).Complete(s.forOwners(kind, s.poll)),
			s.watchForGenerate(named(prefix+"generate", sourceWorkers), kind).Complete(s.forOwners(kind, s.generate)))
	}
	return errors.Join(err,
		mgr.Add(manager.RunnableFunc(s.guardNamespaces)),
		s.watchForMirror(named("mirror", apiWorkers)).Complete(retrying(s.mirror)),
		s.watchForSchedule(named("schedule", apiWorkers)).Complete(retrying(s.schedule)),
		s.watchForReport(named("report", apiWorkers)).Complete(retrying(s.report)),
	)
}

// retrying runs a pass again, without a word in the log, if someone else wrote first.
func retrying(pass func(context.Context, client.ObjectKey) (again time.Duration, err error)) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		again, err := pass(ctx, request.NamespacedName)
		if lostRace(err) {
			return reconcile.Result{RequeueAfter: firstRetryDelay}, nil
		} else if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{RequeueAfter: again}, nil
	}
}

// forOwners gives a pass its own copy of each owner of a kind that is in the shard.
func (s *service) forOwners(kind *OwnerKind, pass func(context.Context, *Owner) (time.Duration, error)) reconcile.Func {
	return retrying(func(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
		object := kind.NewObject()
		if err := s.cache.Get(ctx, key, object); err != nil || !s.inShard(object) {
			s.notes.forget(kind, key)
			return 0, client.IgnoreNotFound(err)
		}
		return pass(ctx, OwnerOf(object))
	})
}

func (s *service) inShard(object client.Object) bool {
	return s.Shard == nil || s.Shard.Matches(labels.Set(object.GetLabels()))
}

// Options say which of Fleet's namespaces this controller serves, and which Cluster it runs in.
type Options struct {
	home       clusterName
	namespaces []string
}

// AddFlags registers --fleet-cluster and --fleet-namespaces.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Var(&o.home, "fleet-cluster",
		"the Fleet Cluster that Pawl runs against, whose namespace is trusted (default fleet-local/local)")
	flags.StringSliceVar(&o.namespaces, "fleet-namespaces", nil,
		"more `namespaces` to serve like fleet-default, whose GitRepos and HelmOps deploy to other clusters")
}

// Given reports whether a flag was set.
func (o Options) Given() bool { return o.home != clusterName{} || len(o.namespaces) > 0 }

// Home names the Cluster that stands for the cluster that holds the declarations.
func (o Options) Home() types.NamespacedName {
	return cmp.Or(types.NamespacedName(o.home), types.NamespacedName{Namespace: "fleet-local", Name: "local"})
}

// Namespaces lists those whose GitRepos, HelmOps and Clusters are served.
func (o Options) Namespaces() []string {
	return append([]string{o.Home().Namespace, "fleet-local", "fleet-default"}, o.namespaces...)
}

func (o Options) serves(namespace string) bool { return slices.Contains(o.Namespaces(), namespace) }

// clusterName is a pflag.Value.
type clusterName types.NamespacedName

func (*clusterName) Type() string { return "NAMESPACE/NAME" }

func (n *clusterName) String() string {
	if n.Name == "" {
		return ""
	}
	return n.Namespace + "/" + n.Name
}

func (n *clusterName) Set(text string) error {
	n.Namespace, n.Name, _ = strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(n.Namespace))+len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		return errors.New("it must be a Cluster's NAMESPACE/NAME, as in fleet-default/edge-1")
	}
	return nil
}
