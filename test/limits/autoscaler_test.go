package limits

import (
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestTenantsUpgradeLeavesTheCountToAnAutoscalerThatItMayNotList(t *testing.T) {
	e, _ := start(t)
	shop := newTenant(e, "shop")
	e.Publish("1.0.0", h.Deployment("scaled", "replicas: 1"), h.Deployment("fixed", "replicas: 1"))
	web := shop.declare("web").AwaitReady()
	shop.Kubectl("", "autoscale", "deployment", "scaled", "--min=1", "--max=5")
	shop.Kubectl("", "scale", "deployment", "scaled", "fixed", "--replicas=3")
	web.Edit("values: {image: newer}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the counts",
		shop.Kubectl("", "get", "deployment", "scaled", "fixed", "-o=jsonpath={.items[*].spec.replicas}"), "3 1")
}
