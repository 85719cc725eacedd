package crd

import (
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Narrowing is a change of schema by which the objects that are read in one version may lose fields.
type Narrowing struct {
	// Version is empty if that one is not served, and any must do.
	Version  string
	from, to *schema.Structural
}

// Narrowings lists the ways in which replacing live with desired may prune fields. If there is none, no object need be read.
func Narrowings(live, desired *manifest.Object) []Narrowing {
	if manifest.KindOf(live) != manifest.CRD {
		return nil
	}
	before, after := specOf(live), specOf(desired)
	var found []Narrowing
	for _, old := range before.Versions {
		from, readIn := structuralOf(before, old.Schema), old.Name
		if !old.Served {
			readIn = ""
		}
		for _, next := range after.Versions {
			// With no webhook to convert it, an object goes into a new storage version as it is.
			migrates := old.Storage && next.Storage && after.Conversion.Strategy == v1.NoneConverter
			if from == nil || (old.Name != next.Name && !migrates) {
				continue
			}
			if to := structuralOf(after, next.Schema); to != nil && narrows(from, to) {
				found = append(found, Narrowing{Version: readIn, from: from, to: to})
			}
		}
	}
	return found
}

// structuralOf returns nil for a schema that the API server would refuse.
func structuralOf(spec *v1.CustomResourceDefinitionSpec, v *v1.CustomResourceValidation) *schema.Structural {
	if spec.PreserveUnknownFields {
		return &schema.Structural{Extensions: schema.Extensions{XPreserveUnknownFields: true}}
	}
	var internal apiextensions.JSONSchemaProps
	if v == nil || v.OpenAPIV3Schema == nil ||
		v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.OpenAPIV3Schema, &internal, nil) != nil {
		return nil
	}
	structural, _ := schema.NewStructural(&internal)
	return structural
}

// narrows is false only if to keeps whatever from does.
func narrows(from, to *schema.Structural) bool {
	switch {
	case from == nil:
		return false
	case to == nil, from.XEmbeddedResource && !to.XEmbeddedResource:
		return true
	case from.XPreserveUnknownFields && (!to.XPreserveUnknownFields || describesMore(from, to)):
		return true
	case from.AdditionalProperties != nil &&
		(to.AdditionalProperties == nil || narrows(from.AdditionalProperties.Structural, to.AdditionalProperties.Structural)):
		return true
	}
	for name, field := range from.Properties {
		if kept, found := to.Properties[name]; !found || narrows(&field, &kept) {
			return true
		}
	}
	return narrows(from.Items, to.Items)
}

// describesMore matters where unknown fields are preserved, since pruning resumes in whatever has a schema of its own.
func describesMore(from, to *schema.Structural) bool {
	return len(to.Properties) > len(from.Properties) ||
		(to.Items != nil && from.Items == nil) || (to.AdditionalProperties != nil && from.AdditionalProperties == nil)
}

// Lost returns the paths of the fields that an object would lose.
// A field that has its default is not in use: no one could remove it.
func (n Narrowing) Lost(object *manifest.Object) []string {
	fields := withoutDefaults(object.Object, n.from)
	return pruning.PruneWithOptions(fields, n.to, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

// withoutDefaults returns a deep copy.
func withoutDefaults(value any, described *schema.Structural) any {
	if described == nil {
		described = &schema.Structural{}
	}
	switch value := value.(type) {
	case []any:
		items := slices.Clone(value)
		for i, item := range items {
			items[i] = withoutDefaults(item, described.Items)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			own := fieldOf(described, name)
			field = withoutDefaults(field, own)
			if own == nil || own.Default.Object == nil || !reflect.DeepEqual(field, withoutDefaults(own.Default.Object, own)) {
				fields[name] = field
			}
		}
		return fields
	}
	return value
}

func fieldOf(described *schema.Structural, name string) *schema.Structural {
	if field, found := described.Properties[name]; found {
		return &field
	}
	if described.AdditionalProperties != nil {
		return described.AdditionalProperties.Structural
	}
	return nil
}

// Unknown returns the paths of the fields that a CRD would prune from one of its objects.
func Unknown(definition, object *manifest.Object) []string {
	spec := specOf(definition)
	for _, version := range spec.Versions {
		if version.Name != object.GroupVersionKind().Version {
			continue
		}
		if described := structuralOf(spec, version.Schema); described != nil {
			return Narrowing{to: described}.Lost(object)
		}
	}
	return nil
}
