package crd

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/kube/manifest"
)

func parse(t *testing.T, text string) *manifest.Object {
	t.Helper()
	objects, err := manifest.Parse(text, "the test")
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func version(name string, storage bool, spec string) string {
	return fmt.Sprintf("{name: %s, served: true, storage: %t, "+
		"schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %s}}}}}",
		name, storage, spec)
}

func definition(t *testing.T, more string, versions ...string) *manifest.Object {
	t.Helper()
	return parse(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: widgets.example.com},
  spec: {group: example.com, names: {kind: Widget, plural: widgets}, versions: [%s], %s}}`, strings.Join(versions, ", "), more))
}

const (
	size      = "properties: {size: {type: string}}"
	both      = "properties: {size: {type: string}, colour: {type: string}}"
	anything  = "x-kubernetes-preserve-unknown-fields: true"
	unchecked = "no object is read"
)

func lost(t *testing.T, live, desired *manifest.Object, spec string) string {
	t.Helper()
	narrowings := Narrowings(live, desired)
	if len(narrowings) == 0 {
		return unchecked
	}
	object := parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: "+spec+"}")
	return strings.Join(narrowings[0].Lost(object), " ")
}

func TestOnlyFieldsInUseCountAsLost(t *testing.T) {
	const defaulted = "properties: {limits: {type: object, default: {}, properties: {count: {type: integer, default: 3}}}}"
	list := func(item string) string {
		return "properties: {parts: {type: array, items: {type: object, " + item + "}}}"
	}
	for _, c := range []struct{ from, to, spec, want string }{
		{size, both, "{size: a}", unchecked},
		{anything, anything, "{size: a}", unchecked},
		{both, size, "{size: a}", ""},
		{both, size, "{size: a, colour: b}", "spec.colour"},
		{both, anything, "{size: a, colour: b}", ""},
		{anything, size, "{size: a, colour: b}", "spec.colour"},
		{anything, anything + ", properties: {inner: {type: object}}", "{inner: {a: b}}", "spec.inner.a"},
		{"additionalProperties: {type: string}", size, "{other: a}", "spec.other"},
		{list(both), list(size), "{parts: [{size: a}, {colour: b}]}", "spec.parts[1].colour"},
		{defaulted, size, "{limits: {count: 3}}", ""},
		{defaulted, size, "{limits: {count: 4}}", "spec.limits"},
	} {
		from, to := definition(t, "", version("v1", true, c.from)), definition(t, "", version("v1", true, c.to))
		if got := lost(t, from, to, c.spec); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNewStorageVersionPrunesUnlessAWebhookConverts(t *testing.T) {
	for conversion, want := range map[string]string{"": "spec.colour", "conversion: {strategy: Webhook}": unchecked} {
		desired := definition(t, conversion, version("v1", false, both), version("v2", true, size))
		if got := lost(t, definition(t, "", version("v1", true, both)), desired, "{colour: b}"); got != want {
			t.Errorf("with %q: got %q", conversion, got)
		}
	}
}

func TestMatchesLooksPastWhatTheClusterFillsIn(t *testing.T) {
	copied := definition(t, "preserveUnknownFields: false", version("v1", true, size+", nullable: false"))
	if !Matches(definition(t, "conversion: {strategy: None}", version("v1", true, size)), copied) {
		t.Error("defaults count as a difference")
	}
	if Matches(definition(t, "", version("v1", true, both)), copied) {
		t.Error("a further field does not count as a difference")
	}
}
