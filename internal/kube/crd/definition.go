// Package crd compares two forms of a CustomResourceDefinition, and tells what objects would lose between them.
package crd

import (
	"encoding/json"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pawl.dev/pawl/internal/kube/manifest"
)

// specOf returns a CRD's spec with the API server's defaults. What does not decode is left for that server to refuse.
func specOf(definition *manifest.Object) *apiextensionsv1.CustomResourceDefinitionSpec {
	spec := &apiextensionsv1.CustomResourceDefinitionSpec{}
	text, _ := json.Marshal(definition.Object["spec"]) // It came from JSON.
	_ = json.Unmarshal(text, spec)
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(spec)
	return spec
}

// definitionOf leaves out the conversion, which operators and certificate injectors fill in.
func definitionOf(definition *manifest.Object) map[string]any {
	spec := specOf(definition)
	spec.Conversion = nil
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(spec) // It is an API type.
	return fields
}

// Matches reports whether live defines what a chart's copy does. A crds/ folder may hold objects of any kind.
func Matches(live, copied *manifest.Object) bool {
	if manifest.KindOf(live) == manifest.CRD {
		// The first test spares decoding a large schema.
		versions := func(definition *manifest.Object) any { return manifest.Field(definition, "spec", "versions") }
		sameVersions := reflect.DeepEqual(versions(live), versions(copied))
		return sameVersions && manifest.Contains(live.Object["spec"], copied.Object["spec"]) ||
			reflect.DeepEqual(definitionOf(live), definitionOf(copied))
	}
	for name, field := range manifest.AsStored(copied).Object {
		if name != "metadata" && !manifest.Contains(live.Object[name], field) {
			return false
		}
	}
	return true
}

// Restores reports whether writing a chart's copy would put back fields that live has lost, and change nothing that it has.
func Restores(live, copied *manifest.Object) bool {
	return !Matches(live, copied) && len(Narrowings(copied, live)) > 0 &&
		manifest.Contains(definitionOf(copied), definitionOf(live))
}
