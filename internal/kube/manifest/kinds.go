package manifest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// More kinds that Pawl treats specially.
var (
	APIService   = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	StorageClass = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
)

// IsBuiltIn reports whether the API server serves a kind by itself. Those of the Gateway API are neither that nor IsCustom.
func IsBuiltIn(kind schema.GroupKind) bool { return builtInGroups[kind.Group] }

var builtInGroups = func() map[string]bool {
	groups := map[string]bool{CRD.Group: true, APIService.Group: true}
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups[version.Group] = true
	}
	return groups
}()
