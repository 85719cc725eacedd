// Package survey finds a cluster's Helm releases and what declares them. It only
// reads, needs no CRD, and says what it was unable to read instead of failing.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const pageSize = 500

// Cluster reads with the user's own credentials.
type Cluster struct {
	Discovery discovery.DiscoveryInterface
	// Version is that of Kubernetes.
	Version string

	api      client.Reader
	core     corev1client.CoreV1Interface
	metadata metadata.Interface
}

// Connect fails if the cluster does not answer, or refuses the credentials.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{} // Each bounds the requests in flight.
	scheme, err := apis.Scheme(apis.All(), batchv1.AddToScheme, rbacv1.AddToScheme, appsv1.AddToScheme, coordinationv1.AddToScheme, fleetv1.AddToScheme)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	if c.Discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	version, err := c.Discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("reach the cluster: %w", err)
	}
	c.Version = version.GitVersion
	if c.api, err = client.New(config, client.Options{Scheme: scheme}); err != nil {
		return nil, err
	}
	if c.core, err = corev1client.NewForConfig(config); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfig(config)
	return c, err
}

// List calls visit each time that it has read a page into list. A kind that the cluster lacks has no pages.
func (c *Cluster) List(ctx context.Context, list client.ObjectList, visit func(), options ...client.ListOption) error {
	for next := ""; ; {
		if err := meta.SetList(list, nil); err != nil { // Decoding would reuse the items of the last page.
			return err
		}
		list.SetContinue("")
		if err := c.api.List(ctx, list, append(options, client.Limit(pageSize), client.Continue(next))...); meta.IsNoMatchError(err) {
			return nil
		} else if err != nil {
			return err
		}
		visit()
		if next = list.GetContinue(); next == "" {
			return nil
		}
	}
}

// Gap is something that could not be read.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// NewGap says why in a few words.
func NewGap(what string, err error) Gap {
	if apierrors.IsForbidden(err) {
		return Gap{what, "you may not read that"}
	}
	return Gap{what, err.Error()}
}

// Survey is a cluster as it was found.
type Survey struct {
	// Releases are in order of namespace and name.
	Releases []*Release
	// Declarations are those of every namespace, if they may be read, since one can install a release anywhere.
	Declarations []*Declaration
	Gaps         []Gap
	// Unlisted is the error behind the gap, if the records in Secrets could not be listed.
	Unlisted error

	// listed holds the scope in which each kind of declaration was read, with "" for the whole cluster.
	listed map[string]string
}

// Take surveys the releases of one namespace, or of all if it is "".
func (c *Cluster) Take(ctx context.Context, namespace string) *Survey {
	s := &Survey{listed: map[string]string{}}
	for _, driver := range []records.Driver{records.Secrets, records.ConfigMaps} {
		found, err := c.releases(ctx, driver, namespace)
		if err != nil {
			s.Gaps = append(s.Gaps, NewGap("Helm's records in "+driver.Kind()+"s"+Scope(namespace), err))
		}
		if driver == records.Secrets {
			s.Unlisted = err
		}
		s.Releases = append(s.Releases, found...)
	}
	slices.SortFunc(s.Releases, func(a, b *Release) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Driver, b.Driver))
	})
	// A declaration is older than its records, so in this order none is missed.
	s.readDeclarations(ctx, c, namespace)
	declaring := map[manifest.Release]*Declaration{}
	for _, declaration := range s.Declarations {
		if !declaration.Remote {
			declaring[declaration.Release()] = declaration
		}
	}
	for _, release := range s.Releases {
		release.Declaration = declaring[release.Release]
	}
	return s
}

// Scope ends a sentence about a list.
func Scope(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return " of all namespaces"
	}
	return " of namespace " + namespace
}
