package fleet

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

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
		"more `namespaces` to serve like fleet-default, whose GitRepos deploy to other clusters")
}

// Given reports whether a flag was set.
func (o Options) Given() bool { return o.home != clusterName{} || len(o.namespaces) > 0 }

// Home names the Cluster that stands for the cluster that holds the declarations.
func (o Options) Home() types.NamespacedName {
	return cmp.Or(types.NamespacedName(o.home), types.NamespacedName{Namespace: "fleet-local", Name: "local"})
}

// Namespaces lists those whose GitRepos and Clusters are served.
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
