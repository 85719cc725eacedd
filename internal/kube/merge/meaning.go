package merge

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// AsMeant returns a copy of a chart's object that says to server-side apply what it says to the client-side
// apply with which charts are tested. live may be nil.
func AsMeant(declared, live *manifest.Object, owners Owners) *manifest.Object {
	meant := manifest.AsStored(declared).DeepCopy()
	// In a custom resource a null may be a value, which only its schema tells.
	if manifest.IsBuiltIn(manifest.KindOf(meant)) {
		dropNulls(meant.Object)
		dropEmptySelectors(meant)
		if !hasSamePods(meant, live) {
			dropRepeats(meant)
		}
	}
	if live != nil {
		leaveFilled(meant.Object, live.Object, owners)
		changeAccount(meant, live, owners)
		dropMetrics(meant, live, owners)
	}
	return meant
}

// dropEmptySelectors removes those that mean the same as none. Applied, each would replace what someone else has put there.
func dropEmptySelectors(meant *manifest.Object) {
	drop := func(parent *manifest.Object, path ...string) {
		if selector, isMap := manifest.Field(parent, path...).(map[string]any); isMap && len(selector) == 0 {
			unstructured.RemoveNestedField(parent.Object, path...)
		}
	}
	if manifest.KindOf(meant) == manifest.Service {
		drop(meant, "spec", "selector")
	}
	for _, webhook := range manifest.Items(meant, "webhooks") {
		drop(webhook, "namespaceSelector")
		drop(webhook, "objectSelector")
	}
}

// hasSamePods spares pods that a client-side write has made a restart for the sake of their repeats, which a Job could not have.
func hasSamePods(declared, live *manifest.Object) bool {
	if live == nil {
		return false
	}
	spec, current := manifest.PodSpec(declared), manifest.PodSpec(live)
	return spec != nil && current != nil && manifest.Contains(current.Object, spec.Object)
}

// textMaps are the fields in which a key with no value stands for the empty text.
var textMaps = []string{
	"annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "options", "parameters", "selector",
	"volumeAttributes",
}

// dropNulls removes the keys that a template has left blank. Applied, each would claim its field, and clear it the next time.
func dropNulls(tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		for name, field := range tree {
			if field == nil {
				delete(tree, name)
			} else if name != "openAPIV3Schema" && !slices.Contains(textMaps, name) {
				dropNulls(field)
			}
		}
	case []any:
		for _, item := range tree {
			dropNulls(item)
		}
	}
}

// leaveFilled removes what the chart leaves empty and someone else has filled.
func leaveFilled(declared, live any, owners Owners) {
	if owners.Others.Empty() {
		return
	}
	switch declared := declared.(type) {
	case map[string]any:
		current, _ := live.(map[string]any)
		for name, field := range declared {
			element := fieldpath.FieldNameElement(name)
			if !isEmpty(name, field) {
				leaveFilled(field, current[name], owners.below(element))
			} else if !isEmpty(name, current[name]) && touches(owners.Others, element) && !touches(owners.Helm, element) {
				delete(declared, name)
			}
		}
	case []any:
		current, _ := live.([]any)
		if nameOf := owners.itemNamer(); nameOf != nil {
			for _, item := range current {
				element := nameOf(item)
				if i := indexOf(declared, element); i >= 0 {
					leaveFilled(declared[i], item, owners.below(element))
				}
			}
		}
	}
}

// EmptiesMap reports whether a chart declares as empty a map in which Helm has had fields. Server-side apply would
// remove the map with them, and put it back the next time, which in a pod template restarts the pods for nothing.
func EmptiesMap(declared any, owners Owners) bool {
	if owners.Helm.Empty() {
		return false
	}
	switch declared := declared.(type) {
	case map[string]any:
		for name, field := range declared {
			if EmptiesMap(field, owners.below(fieldpath.FieldNameElement(name))) {
				return true
			}
		}
		return len(declared) == 0
	case []any:
		found := false
		owners.Helm.Children.Iterate(func(element fieldpath.PathElement) {
			if i := indexOf(declared, element); i >= 0 && !found {
				found = EmptiesMap(declared[i], owners.below(element))
			}
		})
		return found
	}
	return false
}

// isEmpty is false of most empty maps, which as a label selector say "all", and elsewhere leave others' keys alone anyway.
func isEmpty(name string, field any) bool {
	const newline = "Cg==" // The customary stand-in, from when a bundle was required.
	switch field := field.(type) {
	case string:
		return field == "" || (name == "caBundle" && field == newline)
	case []any:
		return len(field) == 0
	case map[string]any:
		return len(field) == 0 && name == "nodeSelector"
	}
	return field == nil
}

// changeAccount lets a chart drop the service account of its pods, or change it by its old name.
// The API server keeps that in two fields, and fills the one that is left out from the other.
func changeAccount(meant, live *manifest.Object, owners Owners) {
	const name, oldName = "serviceAccountName", "serviceAccount"
	spec, current := manifest.PodSpec(meant), manifest.PodSpec(live)
	if spec == nil || current == nil || manifest.KindOf(meant) == manifest.Pod {
		return
	}
	for _, step := range manifest.PodSpecPath(manifest.KindOf(meant)) {
		owners = owners.below(fieldpath.FieldNameElement(step))
	}
	account := cmp.Or(manifest.Text(spec, name), manifest.Text(spec, oldName))
	byHelm := touches(owners.Helm, fieldpath.FieldNameElement(name)) || touches(owners.Helm, fieldpath.FieldNameElement(oldName))
	if byHelm && manifest.Text(spec, name) == "" && account != manifest.Text(current, name) {
		spec.Object[name], spec.Object[oldName] = account, account
	}
}

// dropMetrics lets an autoscaler go back to autoscaling/v1. The metrics that Helm gave it
// in v2 are then shown in an annotation, which nobody owns, and so would stay.
func dropMetrics(meant, live *manifest.Object, owners Owners) {
	const metrics = "autoscaling.alpha.kubernetes.io/metrics"
	if manifest.Annotation(live, metrics) != "" && manifest.Annotation(meant, metrics) == "" &&
		owners.Helm.Has(fieldpath.MakePathOrDie("spec", "metrics")) {
		manifest.SetAnnotation(meant, metrics, "[]")
	}
}
