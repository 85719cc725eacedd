package gate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/manifest"
)

// IsAdmission reports whether an object is a webhook configuration or an admission policy.
// Those go before anything else is written, since they could refuse that, or fail for want of their backend.
func IsAdmission(object *manifest.Object) bool {
	return manifest.KindOf(object).Group == "admissionregistration.k8s.io"
}

// Turns returns those for admission, and then the other objects to delete in groups,
// so that what an object needs in order to go comes after it:
//
//  1. custom resources, each before those that its finalizer may need
//  2. other objects that an operator has put a finalizer on, and CRDs that still have objects
//  3. the rest, which has the operators, their rights and their services
//  4. the ClusterRoles that one of those may aggregate
//
// Each group is in Helm's order.
func (v Verdict) Turns() (admission []*manifest.Object, turns [][]*manifest.Object) {
	var custom, finalized, rest []*manifest.Object
	sorted := slices.Clone(v.Delete)
	manifest.SortForUninstall(sorted)
	for _, live := range sorted {
		switch {
		case IsAdmission(live):
			admission = append(admission, live)
		case !manifest.IsBuiltIn(manifest.KindOf(live)):
			custom = append(custom, live)
		case v.Lingers(live):
			finalized = append(finalized, live)
		default:
			rest = append(rest, live)
		}
	}
	return admission, slices.Concat(byReference(custom), [][]*manifest.Object{finalized}, aggregatesFirst(rest))
}

// aggregatesFirst deletes an aggregated ClusterRole before its parts. Kubernetes
// answers the loss of a part with an apply, which brings back a role that was deleted meanwhile.
func aggregatesFirst(objects []*manifest.Object) [][]*manifest.Object {
	isClusterRole := func(live *manifest.Object) bool {
		return isRight(manifest.KindOf(live)) && live.GetKind() == "ClusterRole"
	}
	aggregates := func(live *manifest.Object) bool { return isClusterRole(live) && live.Object["aggregationRule"] != nil }
	if !slices.ContainsFunc(objects, aggregates) {
		return [][]*manifest.Object{objects}
	}
	var first, parts []*manifest.Object
	for _, live := range objects {
		if isClusterRole(live) && !aggregates(live) {
			parts = append(parts, live)
		} else {
			first = append(first, live)
		}
	}
	return [][]*manifest.Object{first, parts}
}

// Lingers reports whether an object will outlast its delete until an operator has dealt with it.
func (v Verdict) Lingers(live *manifest.Object) bool {
	switch kind := manifest.KindOf(live); {
	case kind == manifest.CRD:
		return v.populated[live.GetUID()] || live.GetDeletionTimestamp() != nil
	case IsContainer(kind), isWorkload(kind), isRight(kind): // Those cannot go before the workloads, finalizer or not.
		return false
	}
	return hasOperatorsFinalizer(live)
}

// hasOperatorsFinalizer leaves out Kubernetes' own.
func hasOperatorsFinalizer(live *manifest.Object) bool {
	return slices.ContainsFunc(live.GetFinalizers(), func(name string) bool {
		domain, _, _ := strings.Cut(name, "/")
		return !slices.Contains([]string{"orphan", "foregroundDeletion"}, name) && !strings.HasSuffix("."+domain, ".kubernetes.io") &&
			!manifest.IsBuiltIn(schema.GroupKind{Group: domain})
	})
}

// byReference puts a custom resource after each with a finalizer that names it, as a topic names its broker.
func byReference(objects []*manifest.Object) (turns [][]*manifest.Object) {
	if !slices.ContainsFunc(objects, hasOperatorsFinalizer) {
		return [][]*manifest.Object{objects}
	}
	names, namedBy := map[*manifest.Object]map[string]bool{}, map[string][]*manifest.Object{}
	for _, live := range objects {
		if names[live] = namesIn(live); hasOperatorsFinalizer(live) {
			for name := range names[live] {
				namedBy[name] = append(namedBy[name], live)
			}
		}
	}
	gone := map[*manifest.Object]bool{}
	for len(objects) > 0 {
		var now, later []*manifest.Object
		for _, live := range objects {
			needs := func(user *manifest.Object) bool { return !gone[user] && !names[live][user.GetName()] }
			if slices.ContainsFunc(namedBy[live.GetName()], needs) {
				later = append(later, live)
			} else {
				now = append(now, live)
			}
		}
		if len(now) == 0 { // They name each other in a ring.
			now, later = later, nil
		}
		for _, live := range now {
			gone[live] = true
		}
		turns, objects = append(turns, now), later
	}
	return turns
}

// namesIn returns each text in an object's spec and labels, since any may be a reference.
func namesIn(live *manifest.Object) map[string]bool {
	names := map[string]bool{}
	var collect func(value any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			names[value] = true
		case []any:
			for _, item := range value {
				collect(item)
			}
		case map[string]any:
			for key, item := range value {
				if !strings.HasPrefix(key, "app.kubernetes.io/") { // Those hold the release's name, which many objects share.
					collect(item)
				}
			}
		}
	}
	collect([]any{manifest.Field(live, "spec"), manifest.Field(live, "metadata", "labels")})
	return names
}
