package apis

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/k3s"
)

// k3sAPI replaces a controller once that has been switched off.
func k3sAPI(options Options) API {
	front := helmCharts(options)
	front.Lookout = &k3s.Lookout{}
	return API{
		FrontEnd: front, AddToScheme: helmv1.AddToScheme, CRDs: install.CRDs(helmv1.GroupVersion.Group),
		AddGenerators: func(mgr manager.Manager, _ generator.Shared) error { return front.Lookout.Join(mgr) },
	}
}

// rke2API works beside a controller that cannot be switched off, and that keeps its own CRDs in place.
func rke2API(options Options) API {
	front := helmCharts(options)
	front.BesideBuiltIn = true
	return API{FrontEnd: front, AddToScheme: helmv1.AddToScheme}
}

func helmCharts(options Options) k3s.FrontEnd {
	return k3s.FrontEnd{Confined: options.Confined, Connection: options.Connection, APIAddress: k3s.APIAddress(options.Connection)}
}
