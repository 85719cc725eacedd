package apis

import (
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kinds/releaseset"
	"pawl.dev/pawl/internal/kinds/webhook"
)

func pawlAPI() API {
	return API{
		FrontEnd: native.FrontEnd{}, AddToScheme: v1alpha1.AddToScheme, CRDs: install.CRDs("pawl.dev"),
		AddGenerators: releaseset.Add, Generators: []generator.Kind{releaseset.Kind}, Webhooks: []webhook.Kind{webhook.Releases, releaseset.Webhook},
	}
}
