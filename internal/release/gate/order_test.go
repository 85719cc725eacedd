package gate

import (
	"strings"
	"testing"

	"pawl.dev/pawl/internal/kube/manifest"
)

// parse takes each object as "APIVERSION KIND NAME [METADATA[ | BODY]]", the last two as entries of a YAML flow map.
func parse(t *testing.T, lines ...string) (objects []*manifest.Object) {
	t.Helper()
	for _, line := range lines {
		words := append(strings.SplitN(line, " ", 4), "")
		metadata, body, _ := strings.Cut(words[3], "|")
		parsed, err := manifest.Parse("{apiVersion: "+words[0]+", kind: "+words[1]+
			", metadata: {name: "+words[2]+", "+metadata+"}, "+body+"}", "the test")
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, parsed...)
	}
	return objects
}

const (
	finalized = "finalizers: [example.com/cleanup]"
	rbac      = "rbac.authorization.k8s.io/v1 "
	widgets   = "apiextensions.k8s.io/v1 CustomResourceDefinition widgets | spec: {group: example.com, names: {kind: Widget}}"
)

func TestWhatAnObjectNeedsGoesAfterIt(t *testing.T) {
	for want, objects := range map[string][]string{
		"Service Deployment ConfigMap": {
			"v1 ConfigMap a", "apps/v1 Deployment a", "v1 Service a finalizers: [service.kubernetes.io/load-balancer-cleanup]",
		},
		"ValidatingAdmissionPolicyBinding, Widget, Ingress, APIService Deployment Role CustomResourceDefinition": {
			widgets, rbac + "Role a " + finalized, "apps/v1 Deployment a " + finalized, "networking.k8s.io/v1 Ingress a " + finalized,
			"example.com/v1 Widget a", "apiregistration.k8s.io/v1 APIService a",
			"admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding a",
		},
		"Topic, Broker, Account": {
			"example.com/v1 Account c", "example.com/v1 Broker b " + finalized + " | spec: {accounts: [{name: c}]}",
			"example.com/v1 Topic a labels: {example.com/broker: b}, " + finalized,
		},
		// A class's finalizer waits for its pools, so they go together.
		"Class Pool": {"example.com/v1 Class a " + finalized + " | spec: {tag: b}", "example.com/v1 Pool b | spec: {class: a}"},
		"A B C": {
			"example.com/v1 A a " + finalized + " | spec: {next: b}", "example.com/v1 B b " + finalized + " | spec: {next: c}",
			"example.com/v1 C c " + finalized + " | spec: {next: a}",
		},
	} {
		admission, turns := Verdict{Delete: parse(t, objects...)}.Turns()
		var got []string
		for _, turn := range append([][]*manifest.Object{admission}, turns...) {
			var kinds []string
			for _, object := range turn {
				kinds = append(kinds, object.GetKind())
			}
			if kinds != nil {
				got = append(got, strings.Join(kinds, " "))
			}
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyWhatMayServeAFinalizerIsHeldBack(t *testing.T) {
	widget := parse(t, "example.com/v1 Widget a "+finalized+" | spec: {login: {name: named}}")
	for later, want := range map[string]bool{
		"apps/v1 Deployment a": true, rbac + "RoleBinding a": true, "v1 Service a": true, "v1 Secret named": true,
		"v1 Secret other": false, "apps/v1 Deployment a deletionTimestamp: '2026-01-01T00:00:00Z'": false,
	} {
		if got := MayNeed(widget, parse(t, later)); got != want {
			t.Errorf("%s: got %t", later, got)
		}
	}
}

func TestOperatorRunsAndComesWithTheCRDOrWithRights(t *testing.T) {
	const (
		idle    = "apps/v1 Deployment a namespace: apps | spec: {template: {spec: {serviceAccountName: robot}}}"
		running = idle + ", status: {readyReplicas: 1}"
		binding = rbac + "RoleBinding a namespace: apps | roleRef: {kind: Role, name: a}, " +
			"subjects: [{kind: ServiceAccount, name: robot}]"
		role = rbac + "Role a namespace: apps | rules: "
	)
	widget := parse(t, "example.com/v1 Widget a "+finalized)[0]
	for name, e := range map[string]struct {
		others []string
		want   bool
	}{
		"with the CRD":         {[]string{running, widgets}, true},
		"with rights":          {[]string{running, binding, role + "[{apiGroups: [example.com], verbs: [patch]}]"}, true},
		"that only reads":      {[]string{running, binding, role + "[{apiGroups: [example.com], verbs: [get]}]"}, false},
		"with another's role":  {[]string{running, binding}, false},
		"with other rights":    {[]string{running, binding, role + "[{apiGroups: [apps], verbs: [patch]}]"}, false},
		"with neither":         {[]string{running}, false},
		"with no pod to do it": {[]string{idle, widgets, binding}, false},
	} {
		if got := OperatorOf(widget, parse(t, e.others...)) != nil; got != e.want {
			t.Errorf("a workload %s: got %t", name, got)
		}
	}
}
