package apis

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/fleet"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/webhook"
)

// fleetAPI gives the controller's rights only to the namespace that has its cluster as a Cluster.
func fleetAPI(options Options) API {
	return API{
		AddToScheme:   fleetv1.AddToScheme,
		CRDs:          install.CRDs(fleetv1.GroupVersion.Group),
		AddGenerators: func(mgr manager.Manager, shared generator.Shared) error { return fleet.Add(mgr, shared, options.Fleet) },
		Generators:    []generator.Kind{fleet.Kind},
		Webhooks:      []webhook.Kind{fleet.Webhook},
		Trusted:       []string{options.Fleet.Home().Namespace},
		Outbound:      options.Fleet.Namespaces(),
	}
}
