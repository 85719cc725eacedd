package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// serveKind adds a CRD that accepts any object.
func serveKind(e *h.Env, group, version, kind string) {
	name := strings.ToLower(kind) + "s." + group
	e.Kubectl(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s},
  spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %ss}, versions: [{name: %s, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		name, group, kind, strings.ToLower(kind), version), "apply", "-f", "-")
	e.Kubectl("", "wait", "--for=condition=Established", "crd/"+name)
}

func awaitOtherWriter(e *h.Env, release *h.Release) (message string) {
	e.T.Helper()
	object := release.Await("a verdict", func(object *v1alpha1.Release) bool {
		ready := h.Current(object, v1alpha1.ConditionReady)
		return ready != nil && ready.Status != "Unknown"
	})
	ready := h.Current(object, v1alpha1.ConditionReady)
	h.Want(e, "the reason", ready.Reason, "OtherWriter")
	return ready.Message
}

func TestReleaseThatAnotherControllerKeepsIsLeftAlone(t *testing.T) {
	for kind, c := range map[string]struct{ group, version, spec, stop string }{
		"HelmRelease": {"helm.toolkit.fluxcd.io", "v2", "{}", `{"spec":{"suspend":true}}`},
		"BundleDeployment": {
			"fleet.cattle.io", "v1alpha1", "{options: {defaultNamespace: NAMESPACE}}", `{"spec":{"options":null}}`,
		},
		"HelmChart": {"helm.cattle.io", "v1", "{chart: app}",
			`{"metadata":{"annotations":{"helmcharts.helm.cattle.io/unmanaged":"true"}}}`},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			e := h.New(t)
			if kind == "HelmChart" {
				e.Must(installEveryCRD())
			} else {
				serveKind(e, c.group, c.version, kind)
			}
			e.StartController()
			e.Helm("install", "web", e.Publish("1.0.0", h.ConfigMap("page")))
			spec := strings.ReplaceAll(c.spec, "NAMESPACE", e.Namespace)
			object := fmt.Sprintf("{apiVersion: %s/%s, kind: %s, metadata: {name: web}, spec: %s}",
				c.group, c.version, kind, spec)
			e.Kubectl(object, "create", "-f", "-")
			other := kind + " " + e.Namespace + "/web"

			file := saved(e, releaseFile(e, "web", "1.0.0", "values: {value: two},"))
			e.WantText(exits(e, 3, "apply", "-f", file), "OtherWriter", other)
			e.WantText(exits(e, 3, "diff", "-f", file), "would upgrade", other)
			web := e.Declare("web", "values: {value: two}")
			e.WantText(awaitOtherWriter(e, web), other)
			e.WantText(exits(e, 3, "doctor", "-o=json"), "other-writer", other)
			web.WantHistory("1 deployed")

			resource := strings.ToLower(kind) + "s." + c.group
			e.Kubectl("", "patch", resource, "web", "--type=merge", "-p", c.stop)
			web.Annotate(v1alpha1.RetryAnnotation, "now").AwaitRevision(2)

			// The doctor does not wait for the other to write.
			e.Kubectl(object, "replace", "--force", "-f", "-")
			e.WantText(exits(e, 3, "doctor", "-o=json"), "other-writer", other)
			e.Kubectl("", "delete", resource, "web")
		})
	}
}

func TestReleaseOfARunningFleetAgentIsLeftAlone(t *testing.T) {
	e, _ := start(t)
	e.Helm("install", "web", e.Publish("1.0.0",
		h.ConfigMap("page"), h.Files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, " +
			"annotations: {fleet.cattle.io/bundle-id: shop-web, fleet.cattle.io/agent-namespace: " + e.Namespace + "}}"}))
	e.Kubectl(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: fleet-agent},
  spec: {holderIdentity: agent, renewTime: '`+
		time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")+"'}}", "create", "-f", "-")
	web := e.Declare("web", "values: {value: two}")
	e.WantText(awaitOtherWriter(e, web), "Fleet's agent, for bundle shop-web")
	e.Kubectl("", "delete", "lease", "fleet-agent")
	web.Annotate(v1alpha1.RetryAnnotation, "now").AwaitRevision(2)
}
