// Package apis lists the APIs that Pawl can serve: its own, and those that --compat turns on.
// A new kind of declaration is registered here, as an [API] in the table compatible.
package apis

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/webhook"
)

// API is one kind of declaration with all that serving it takes.
type API struct {
	// FrontEnd is nil for an API that only generates other declarations.
	FrontEnd    kinds.FrontEnd
	AddToScheme func(*runtime.Scheme) error
	// CRDs is YAML. It is empty if the distribution always supplies its own.
	CRDs string
	// AddGenerators may be nil.
	AddGenerators func(manager.Manager, generator.Shared) error
	// Generators are its kinds that declare several releases. One whose CRD AddGenerators does not insist on may be absent.
	Generators []generator.Kind
	// Webhooks are the kinds that hear of pushes.
	Webhooks []webhook.Kind
	// Tunnel is that of source.Options. At most one API has one.
	Tunnel func(host string) source.Dial
	// Trusted namespaces join those of --trusted-namespaces.
	Trusted []string
	// Outbound namespaces are trusted for releases in other clusters only.
	Outbound []string
}

// Options configure the compatible APIs.
type Options struct {
	// Confined applies Pawl's own rules of trust to them.
	Confined bool
	// Connection is how Pawl reaches the cluster. It is nil outside the controller.
	Connection *rest.Config
	// K0sConfig is the path of a k0s configuration file, or "".
	K0sConfig string
	Fleet     fleet.Options
	Flux      flux.Options
}

// Names lists the values of --compat.
func Names() []string { return slices.Sorted(maps.Keys(compatible)) }

// Select returns Pawl's own API and the named ones.
func Select(names []string, options Options) ([]API, error) {
	if options.Fleet.Given() && !slices.Contains(names, "fleet") {
		return nil, errors.New("--fleet-cluster and --fleet-namespaces need --compat=fleet")
	}
	if options.Flux.Given() && !slices.Contains(names, "flux") {
		return nil, errors.New("the flags for HelmReleases, such as --default-service-account, need --compat=flux")
	}
	if err := options.Flux.Check(); err != nil {
		return nil, err
	}
	selected := []API{pawlAPI()}
	chosenBy := map[string]string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		build, known := compatible[name]
		if !known {
			return nil, fmt.Errorf("--compat has no %q; use any of: %s", name, strings.Join(Names(), ", "))
		}
		api := build(options)
		if api.FrontEnd != nil {
			kind := api.FrontEnd.Kind().Kind
			if other := chosenBy[kind]; other != "" {
				return nil, fmt.Errorf("--compat=%s and --compat=%s both serve %s; choose one", other, name, kind)
			}
			chosenBy[kind] = name
		}
		selected = append(selected, api)
	}
	return selected, nil
}

// All returns one API for each kind, for commands that read whatever a cluster has.
func All() []API { return AllFor(nil) }

// AllFor is All for commands that also fetch charts. connection may be nil.
func AllFor(connection *rest.Config) []API {
	all := []API{pawlAPI()}
	for _, name := range Names() {
		api := compatible[name](Options{Connection: connection})
		sameKind := func(other API) bool { return other.FrontEnd.Kind().Kind == api.FrontEnd.Kind().Kind }
		if api.FrontEnd != nil && !slices.ContainsFunc(all, sameKind) {
			all = append(all, api)
		}
	}
	return all
}

// Scheme knows the types of the APIs, and any others that are given.
func Scheme(apis []API, others ...func(*runtime.Scheme) error) (*runtime.Scheme, error) {
	for _, api := range apis {
		others = append(others, api.AddToScheme)
	}
	scheme := runtime.NewScheme()
	var err error
	for _, add := range others {
		err = errors.Join(err, add(scheme))
	}
	return scheme, err
}
