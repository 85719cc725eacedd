package apis

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/frontend/k0s"
	"pawl.dev/pawl/internal/generator"
	k0sgenerator "pawl.dev/pawl/internal/generator/k0s"
	"pawl.dev/pawl/internal/install"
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
			return k0sgenerator.Add(mgr, options.K0sConfig, repositories)
		},
	}
}
