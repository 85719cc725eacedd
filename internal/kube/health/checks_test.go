package health_test

import (
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
)

func TestChecks(t *testing.T) {
	checks := health.Compile("rules", []v1alpha1.HealthCheck{
		{APIVersion: "example.com/v1", Current: "status.up"},
		{APIVersion: "example.com/v2", Kind: "Widget", InProgress: "status.busy", Failed: "status.broken", Current: "status.done"},
		{APIVersion: "v1", Kind: "ConfigMap", Current: "data.state == 'filled'"},
	})
	if checks.Err != nil {
		t.Fatal(checks.Err)
	}
	const widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a, generation: 2}\n"
	const done = "busy: false, broken: false, done: true"
	for text, want := range map[string]string{
		widget + "status: {busy: true, broken: true, done: true}":    "Progressing rules[1].inProgress is true",
		widget + "status: {busy: false, broken: true, done: true}":   "Failed rules[1].failed is true",
		widget + "status: {busy: false, broken: false, done: false}": "Progressing rules[1].current is false",
		widget + "status: {" + done + ", phase: Failed}":             "Healthy ",
		widget + "status: {" + done + ", observedGeneration: 2}":     "Healthy ",
		widget + "status: {" + done + ", observedGeneration: '1'}":   "Healthy ",
		widget + "status: {" + done + ", observedGeneration: 1}":     "Progressing its controller has not seen its latest spec",
		widget + "status: {" + done + ", observedGeneration: 3}":     "Progressing its controller has not seen its latest spec",
		widget + "status: {done: true}":                              "Progressing rules[1].inProgress cannot be evaluated: ",
		widget + "spec: {paused: true}":                              "Progressing rules[1].inProgress cannot be evaluated: ",

		"{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, status: {up: false}}": "Progressing rules[0].current",
		"{apiVersion: other.example.com/v1, kind: Widget, metadata: {name: a}}":                "Healthy ",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {state: empty}}":         "Progressing rules[2].current",
	} {
		objects, err := manifest.Parse("# An object.\n"+text, "test")
		if err != nil {
			t.Fatal(err)
		}
		if state, detail := checks.Of(objects[0]); !strings.HasPrefix(state.String()+" "+detail, want) {
			t.Errorf("%s\nis %s: %s, want %s", text, state, detail, want)
		}
	}
}

func TestInvalidCheckIsNamedAndPassesNothing(t *testing.T) {
	live := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Secret"}}
	valid := v1alpha1.HealthCheck{APIVersion: "example.com/v1", Kind: "Widget", Current: "true"}
	for want, second := range map[string]v1alpha1.HealthCheck{
		"correct rules[1].failed: line 1, column 3: Syntax error": {APIVersion: "v1", Failed: "a = b", Current: "true"},
		"set rules[1].current":                    {APIVersion: "v1", Kind: "Secret"},
		"rules[1] is for the same group and kind": {APIVersion: "example.com/v2", Kind: "Widget", Current: "true"},
		"correct rules[1].apiVersion":             {APIVersion: "example.com", Kind: "Gadget", Current: "true"},
	} {
		checks := health.Compile("rules", []v1alpha1.HealthCheck{valid, second})
		if checks.Err == nil || !strings.HasPrefix(checks.Err.Error(), want) {
			t.Errorf("got %v, want %s", checks.Err, want)
		}
		if state, _ := checks.Of(live); second.APIVersion == "v1" && state != health.Progressing {
			t.Errorf("%s: its object is %s", want, state)
		}
	}
}
