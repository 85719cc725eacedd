package apis

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/k0s"
	"pawl.dev/pawl/internal/kinds/k0s/extensions"
)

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
