package k0s

import (
	"fmt"
	"testing"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestCRDThatDropsConditionsCausesNoWriteLoop(t *testing.T) {
	e := alone(t)
	const status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/"
	e.Kubectl("", "patch", "crd/charts.helm.k0sproject.io", "--type=json", "--patch",
		`[{"op":"remove","path":"`+status+`conditions"},{"op":"remove","path":"`+status+`observedGeneration"}]`)
	t.Cleanup(func() { e.Must(applyCRD(install.CRDs(v1beta1.GroupVersion.Group))) })
	proxy, flag := e.Proxy()
	e.StartController(compat, flag)
	e.Publish("1.0.0", namedSettings)

	web := declare(e, "web", "").ready()
	settled, summary := web.get(), web.summary()
	h.Want(e, "conditions", len(settled.Status.Conditions), 0)
	h.Want(e, "summary", fmt.Sprintln(summary.State, summary.Revision, summary.Message), "Ready 1 revision 1 is deployed\n")

	// A pass that has nothing to say must leave the object alone, or it would cause the next.
	writes := func() (count int) {
		for _, request := range proxy.Requests() {
			if request.IsWrite() && request.Name == web.name {
				count++
			}
		}
		return count
	}
	before := writes()
	version := web.annotate("example.com/nudge", "1").get().ResourceVersion
	e.Eventually("another pass", func() bool { return writes() > before })
	e.Must(proxy.Drain(t.Context()))
	h.Want(e, "resourceVersion", web.get().ResourceVersion, version)
	h.Want(e, "updated", web.get().Status.Updated, settled.Status.Updated)

	web.edit("values: '{'").awaitReport("ValuesInvalid")
	h.Want(e, "state", web.summary().State, kinds.StateStalled)
	web.remove()
}
