package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// unservedKinds have Fleet deploy something, and Pawl nothing.
var unservedKinds = []optionalKind{bundleKind, mappingKind}

// UnservedKinds names them.
func UnservedKinds() (names []string) {
	for _, kind := range unservedKinds {
		names = append(names, kind.name)
	}
	return names
}

// Unserved says what to use in place of an object of those kinds, or returns "" for a Bundle that Fleet made for itself.
func Unserved(kind string, object metav1.Object) string {
	labels := object.GetLabels()
	switch {
	case kind == mappingKind.name:
		return "copy the GitRepos and HelmOps to the namespaces of those Clusters"
	case bundle.LabelledOwner(labels).Name != "", labels[retiredLabel] != "", strings.HasPrefix(object.GetName(), "fleet-agent"):
		return ""
	}
	return "put its files in a GitRepo's repository, which adopts its releases"
}

// reportUnserved tells each such object in a namespace that it has no effect, and returns what it told them.
// Otherwise the status that Fleet left would go on saying Ready.
func (s *service) reportUnserved(ctx context.Context, namespace string) (warnings []string, err error) {
	stored, _ := s.told.Load(namespace)
	before, _ := stored.(map[types.UID]string)
	told := map[types.UID]string{}
	for _, kind := range unservedKinds {
		objects, err := s.listOptional(ctx, s.cache, kind, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		for i := range objects {
			object := &objects[i]
			remedy := Unserved(kind.name, object)
			if remedy == "" {
				continue
			}
			message := fmt.Sprintf("%s %s has no effect, since Pawl does not serve that kind; %s", kind.name, object.Name, remedy)
			if before[object.UID] != object.ResourceVersion {
				s.warn(ctx, kind.name, object, reasonUnsupported, message)
				if err := s.markUnserved(ctx, kind, object, message); err != nil {
					return nil, err
				}
			}
			warnings, told[object.UID] = append(warnings, message), object.ResourceVersion
		}
	}
	s.told.Store(namespace, told)
	slices.Sort(warnings)
	return warnings, nil
}

// markUnserved writes no time, so that repeating it changes nothing.
func (s *service) markUnserved(ctx context.Context, kind optionalKind, object client.Object, message string) error {
	if kind == mappingKind {
		return nil // It has no status.
	}
	const patch = `{"status":{"conditions":[{"type":"Ready","status":"False","reason":%q,"message":%q}]}}`
	return client.IgnoreNotFound(s.Live.Status().Patch(ctx, object, mergePatch(patch, reasonUnsupported, message)))
}
