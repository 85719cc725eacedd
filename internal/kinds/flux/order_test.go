package flux

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
)

func TestReadinessOfADependency(t *testing.T) {
	withStatus := func(status string) *helmv2.HelmRelease {
		declared := &helmv2.HelmRelease{}
		text := "{metadata: {generation: 2}, spec: {values: {schema: 7}}, status: " + status + "}"
		if err := yaml.Unmarshal([]byte(text), declared); err != nil {
			t.Fatal(err)
		}
		return declared
	}
	const (
		ready    = "{observedGeneration: 2, conditions: [{type: Ready, status: 'True'}]}"
		outdated = "{observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]}"
		failed   = "{observedGeneration: 2, conditions: [{type: Ready, status: 'False'}]}"
		inStep   = "dep.spec.values.schema == self.spec.values.schema"
	)
	for _, c := range []struct {
		status, readyExpr, want string
		additive                bool
	}{
		{status: ready},
		{status: outdated, want: "is not Ready"},
		{status: failed, want: "is not Ready"},
		{status: failed, readyExpr: inStep},
		{status: failed, readyExpr: inStep, additive: true, want: "is not Ready"},
		{status: ready, readyExpr: inStep + " && dep.metadata.generation == dep.status.observedGeneration", additive: true},
		{status: ready, readyExpr: "dep.spec.values.schema > 7", want: "does not meet its readyExpr"},
		{status: ready, readyExpr: "dep.spec.values.shema == 7", want: "shema is not set"},
	} {
		f := &FrontEnd{Options: Options{Gates: map[string]bool{GateAdditiveDependencies: c.additive}}}
		got := f.unreadiness(withStatus("{}"), c.readyExpr, withStatus(c.status))
		if !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
