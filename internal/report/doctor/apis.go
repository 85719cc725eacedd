package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// servedAPIs is what discovery said.
type servedAPIs struct {
	// versions is nil if discovery failed altogether.
	versions map[schema.GroupKind][]string
	// silent holds the APIs whose server did not answer.
	silent map[schema.GroupVersion]error
}

func (e *examination) readServedAPIs() servedAPIs {
	served := servedAPIs{versions: map[schema.GroupKind][]string{}}
	_, lists, err := e.cluster.Discovery.ServerGroupsAndResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		served.silent = partial.Groups
	} else if err != nil {
		e.miss("which APIs the cluster serves", err)
		return servedAPIs{}
	}
	for _, list := range lists {
		api, _ := schema.ParseGroupVersion(list.GroupVersion) // The API server wrote it.
		for _, resource := range list.APIResources {
			if kind := api.WithKind(resource.Kind).GroupKind(); !strings.Contains(resource.Name, "/") {
				served.versions[kind] = append(served.versions[kind], api.Version)
			}
		}
	}
	return served
}

func (s servedAPIs) has(kind schema.GroupKind) bool { return len(s.versions[kind]) > 0 }

// successor returns the apiVersion under which a kind is served now, or "".
func (s servedAPIs) successor(kind schema.GroupKind) string {
	groups := []string{kind.Group}
	if kind.Group == "extensions" {
		groups = []string{"apps", "networking.k8s.io"}
	}
	for _, kind.Group = range groups {
		if s.has(kind) {
			return kind.WithVersion(s.versions[kind][0]).GroupVersion().String()
		}
	}
	return ""
}

func (r *releaseCheck) checkAPIs() {
	if r.served.versions == nil {
		return
	}
	var missing []string
	custom := false
	for _, object := range r.base.objects {
		kind := object.GroupVersionKind()
		if slices.Contains(r.served.versions[kind.GroupKind()], kind.Version) {
			continue
		}
		if err := r.served.silent[kind.GroupVersion()]; err != nil {
			r.miss("the kinds of "+kind.GroupVersion().String(), err)
			continue
		}
		text := kind.GroupVersion().String() + " " + kind.Kind
		if successor := r.served.successor(kind.GroupKind()); successor != "" {
			text += " (now " + successor + ")"
		}
		missing, custom = append(missing, text), custom || isCustom(kind.Group)
	}
	if len(missing) == 0 {
		return
	}
	slices.Sort(missing)
	fix := "Rewrite the stored manifest with Helm's plugin mapkubeapis, which changes no object; " +
		"leave out --dry-run once the result looks right. Then upgrade to a chart version that suits this cluster."
	if custom {
		fix = "If a CRD was deleted, install it again. Otherwise give the plugin a --mapfile for the kind. " + fix
	}
	r.found(RemovedAPI, fmt.Sprintf("The manifest of revision %d has kinds that this cluster (%s) does not serve, "+
		"so the helm CLI can neither upgrade nor uninstall it: %s.",
		r.base.Revision, r.version, strings.Join(slices.Compact(missing), ", ")), fix, r.helm("mapkubeapis", r.Name, "--dry-run"))
}

func isCustom(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}
