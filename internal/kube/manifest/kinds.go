package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// More kinds that Pawl treats specially.
var (
	APIService   = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	StorageClass = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
)

// IsBuiltIn reports whether the API server serves a kind by itself.
func IsBuiltIn(kind schema.GroupKind) bool { return builtInGroups[kind.Group] }

// IsThirdParty reports whether a kind is from outside the Kubernetes project, so that nothing is known of what its
// operator makes of it. That leaves out more than IsBuiltIn does: also add-ons such as the Gateway API.
func IsThirdParty(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
}

var builtInGroups = func() map[string]bool {
	groups := map[string]bool{CRD.Group: true, APIService.Group: true}
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups[version.Group] = true
	}
	return groups
}()
