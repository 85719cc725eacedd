package manifest

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOneRuleMustGrantTheWholeRight(t *testing.T) {
	role := mustParse(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator}, rules: [
  {apiGroups: [""], resources: [pods], verbs: [get]}, {apiGroups: [apps], resources: ["*"], verbs: [patch]},
  {apiGroups: ["*"], resources: [jobs], verbs: ["*"]}, {apiGroups: apps, resources: [{}], verbs: [delete]}]}`)[0]
	for _, c := range []struct {
		verb, resource string
		want           bool
	}{
		{"get", "pods", true}, {"patch", "pods", false}, {"get", "pods.metrics.k8s.io", false}, {"", "pods", true},
		{"patch", "deployments.apps", true}, {"delete", "deployments.apps", false}, {"delete", "jobs.batch", true},
		{"", "secrets", false}, {"patch", ".apps", true},
	} {
		if got := Allows(role, c.verb, schema.ParseGroupResource(c.resource)); got != c.want {
			t.Errorf("%q on %q: got %t", c.verb, c.resource, got)
		}
	}
}
