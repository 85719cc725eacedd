package apis

import (
	"os"

	authorizationv1 "k8s.io/api/authorization/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/k0s"
	"pawl.dev/pawl/internal/kinds/k0s/extensions"
	"pawl.dev/pawl/internal/kinds/k3s"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kinds/releaseset"
	"pawl.dev/pawl/internal/kinds/webhook"
)

// compatible is keyed by the values of --compat.
var compatible = map[string]func(Options) API{"fleet": fleetAPI, "flux": fluxAPI, "k0s": k0sAPI, "k3s": k3sAPI, "rke2": rke2API}

func pawlAPI() API {
	return API{
		FrontEnd: native.FrontEnd{}, AddToScheme: v1alpha1.AddToScheme, CRDs: install.CRDs("pawl.dev"),
		AddGenerators: releaseset.Add, Generators: []generator.Kind{releaseset.Kind},
		Webhooks: []webhook.Kind{webhook.Releases, releaseset.Webhook},
	}
}

// k3sAPI replaces a controller once that has been switched off.
func k3sAPI(options Options) API {
	front := helmCharts(options)
	front.Detector = &k3s.Detector{}
	return API{
		FrontEnd: front, AddToScheme: helmv1.AddToScheme, CRDs: install.CRDs(helmv1.GroupVersion.Group),
		AddGenerators: func(mgr manager.Manager, _ generator.Shared) error { return front.Detector.Watch(mgr) },
	}
}

// rke2API works beside a controller that cannot be switched off, and that keeps its own CRDs in place.
func rke2API(options Options) API {
	front := helmCharts(options)
	front.BuiltInRuns = true
	return API{FrontEnd: front, AddToScheme: helmv1.AddToScheme}
}

func helmCharts(options Options) k3s.FrontEnd {
	connection := options.Connection
	return k3s.FrontEnd{Confined: options.Confined, Connection: connection, APIAddress: k3s.APIAddress(connection)}
}

func k0sAPI(options Options) API {
	repositories := k0s.NewRepositories()
	front := &k0s.FrontEnd{Confined: options.Confined, Repositories: repositories}
	return API{
		FrontEnd:    front,
		AddToScheme: v1beta1.AddToScheme,
		CRDs:        install.CRDs(v1beta1.GroupVersion.Group),
		AddGenerators: func(mgr manager.Manager, _ generator.Shared) error {
			front.Cache = mgr.GetCache()
			return extensions.Add(mgr, options.K0sConfig, repositories)
		},
	}
}

// fluxAPI brings no CRDs, since Flux stays installed and keeps its own in place.
func fluxAPI(options Options) API {
	front := &flux.FrontEnd{Options: options.Flux, Confined: options.Confined, PodNamespace: os.Getenv(flux.PodNamespaceVariable)}
	types := runtime.NewSchemeBuilder(helmv2.AddToScheme, sourcev1.AddToScheme, authorizationv1.AddToScheme, networkingv1.AddToScheme)
	return API{FrontEnd: front, AddToScheme: types.AddToScheme, AddGenerators: front.Add, Tunnel: front.Tunnel}
}

// fleetAPI gives the controller's rights only to the namespace that has its cluster as a Cluster.
func fleetAPI(options Options) API {
	return API{
		AddToScheme:   fleetv1.AddToScheme,
		CRDs:          install.CRDs(fleetv1.GroupVersion.Group),
		AddGenerators: func(mgr manager.Manager, shared generator.Shared) error { return fleet.Add(mgr, shared, options.Fleet) },
		Generators:    fleet.Generators(),
		Webhooks:      []webhook.Kind{fleet.Webhook},
		Trusted:       []string{options.Fleet.Home().Namespace},
		Outbound:      options.Fleet.Namespaces(),
	}
}
