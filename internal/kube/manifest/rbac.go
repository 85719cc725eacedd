package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Allows reports whether a rule of a Role or ClusterRole grants a verb on a resource, if only by some names.
// An empty verb, or an empty resource within its group, stands for whichever the rule has.
func Allows(role *Object, verb string, resource schema.GroupResource) bool {
	return slices.ContainsFunc(Items(role, "rules"), func(rule *Object) bool {
		has := func(field, wanted string) bool {
			listed, _ := Field(rule, field).([]any)
			return slices.ContainsFunc(listed, func(item any) bool { return item == wanted || item == "*" })
		}
		return has("apiGroups", resource.Group) && (verb == "" || has("verbs", verb)) &&
			(resource.Resource == "" || has("resources", resource.Resource))
	})
}
