package flux

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	cliflag "k8s.io/component-base/cli/flag"
)

// DefaultNamespace is where Flux is usually installed.
const DefaultNamespace = "flux-system"

// The feature gates of helm-controller that change what Pawl does.
const (
	GateNoChartDigest        = "DisableChartDigestTracking"
	GateHelm3Defaults        = "UseHelm3Defaults"
	GateRetryOnFailure       = "DefaultToRetryOnFailure"
	GateAdditiveDependencies = "AdditiveCELDependencyCheck"
)

// knownGates also has those that concern only helm-controller's own working, or that Pawl always has on.
var knownGates = []string{
	GateNoChartDigest, GateHelm3Defaults, GateRetryOnFailure, GateAdditiveDependencies,
	"AdoptLegacyReleases", "CacheSecretsAndConfigMaps", "CancelHealthCheckOnNewRevision", "CorrectDrift", "DetectDrift",
	"DirectSourceFetch", "DisableConfigWatchers", "ExternalArtifact", "OOMWatch", "ObjectLevelWorkloadIdentity",
}

// Options are the flags for HelmReleases. Those that helm-controller has too keep its names.
type Options struct {
	// Namespace is Flux's own, or "" for DefaultNamespace.
	Namespace string
	// TrustAll gives the HelmReleases of every namespace Pawl's rights, as helm-controller does unless it is locked down.
	TrustAll bool

	// OwnNamespaceOnly is --watch-all-namespaces=false.
	OwnNamespaceOnly       bool
	DefaultServiceAccount  string
	NoCrossNamespaceRefs   bool
	InsecureKubeConfigExec bool
	EventsAddress          string
	Gates                  map[string]bool
}

// AddFlags adds them to a command.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Namespace, "flux-namespace", "",
		"the `namespace` of Flux's controllers, whose HelmReleases are trusted (default "+DefaultNamespace+")")
	flags.BoolVar(&o.TrustAll, "flux-trust-all-namespaces", false,
		"trust the HelmReleases of every namespace, as a helm-controller that is not locked down does")
	flags.VarPF((*negated)(&o.OwnNamespaceOnly), "watch-all-namespaces", "",
		"serve the HelmReleases of every namespace, and not only those of --flux-namespace").NoOptDefVal = "true"
	flags.StringVar(&o.DefaultServiceAccount, "default-service-account", "",
		"the `account` of each HelmRelease that names none, trusted or not")
	flags.BoolVar(&o.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "refuse a HelmRelease's source in another namespace")
	flags.BoolVar(&o.InsecureKubeConfigExec, "insecure-kubeconfig-exec", false,
		"let the kubeconfig of a trusted HelmRelease run programs and read files")
	flags.StringVar(&o.EventsAddress, "events-addr", "",
		"the `URL` for the events of HelmReleases (default the Service notification-controller, if Flux has one)")
	flags.Var(cliflag.NewMapStringBool(&o.Gates), "feature-gates",
		"helm-controller's feature `gates`, as in "+GateNoChartDigest+"=true")
}

// negated is a flag that is true while its variable is false.
type negated bool

func (*negated) Type() string     { return "bool" }
func (n *negated) String() string { return strconv.FormatBool(!bool(*n)) }

func (n *negated) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*n = negated(!value)
	return err
}

// Flags returns those that give these options, in the order of their names.
func (o Options) Flags() (given []string) {
	var bound Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	bound.AddFlags(flags)
	bound = o
	flags.VisitAll(func(flag *pflag.Flag) {
		switch value := flag.Value.String(); value {
		case flag.DefValue:
		case flag.NoOptDefVal:
			given = append(given, "--"+flag.Name)
		default:
			given = append(given, "--"+flag.Name+"="+value)
		}
	})
	return given
}

// Given reports whether any flag is set.
func (o Options) Given() bool { return len(o.Flags()) > 0 }

func (o Options) isLockedDown() bool { return o.DefaultServiceAccount != "" || o.NoCrossNamespaceRefs }

// Check refuses what cannot be honoured.
func (o Options) Check() error {
	for _, gate := range slices.Sorted(maps.Keys(o.Gates)) {
		if o.Gates[gate] && !slices.Contains(knownGates, gate) {
			return fmt.Errorf("--feature-gates has %s, which Pawl lacks; it takes: %s", gate, strings.Join(knownGates, ", "))
		}
	}
	address, err := url.Parse(cmp.Or(o.EventsAddress, "http://default"))
	switch {
	case err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https"):
		return errors.New("--events-addr is not a URL, as in http://notification-controller.flux-system.svc/")
	case len(validation.IsDNS1123Label(o.namespace())) > 0:
		return fmt.Errorf("--flux-namespace %q is not the name of a namespace", o.Namespace)
	case len(validation.IsDNS1123Subdomain(cmp.Or(o.DefaultServiceAccount, "default"))) > 0:
		return fmt.Errorf("--default-service-account %q is not the name of a service account", o.DefaultServiceAccount)
	case o.TrustAll && o.isLockedDown():
		return errors.New("--flux-trust-all-namespaces is for a cluster without tenants; " +
			"leave it out beside --default-service-account and --no-cross-namespace-refs")
	}
	return nil
}

func (o Options) namespace() string { return cmp.Or(o.Namespace, DefaultNamespace) }
