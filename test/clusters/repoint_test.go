package clusters

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// awaitClusterChanged is for a release whose kubeconfig now leads to the shared cluster.
func awaitClusterChanged(e *h.Env, release *h.Release) (message string) {
	e.T.Helper()
	release.Await("ClusterChanged", func(object *v1alpha1.Release) bool {
		h.Want(e, "the Release exists", object != nil, true)
		h.Want(e, "the value in the new cluster", e.Value("settings"), "absent")
		stalled := h.Current(object, v1alpha1.ConditionStalled)
		return stalled != nil && stalled.Reason == "ClusterChanged"
	})
	return release.AwaitStalled("ClusterChanged")
}

func TestClusterIsToldApartWithoutTheRightToReadItsUID(t *testing.T) {
	e, _ := start(t)
	edge := h.Remote(t, 0).Join(e, "edge")
	edge.Run(e, edge.Tools.Kubectl, "create", "rolebinding", "deploy", "--clusterrole=admin",
		"--serviceaccount="+e.Namespace+":default")
	token := strings.TrimSpace(edge.Run(e, edge.Tools.Kubectl, "create", "token", "default"))
	limited := withUser(e, edge, clientcmdapi.AuthInfo{Token: token})
	e.StoreKubeconfig("edge", limited)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := declareIn(e, edge, "edge", "web", "").AwaitReady()

	e.StoreKubeconfig("edge", h.Cluster.Kubeconfig)
	awaitClusterChanged(e, web)
	for i, path := range []string{edge.Kubeconfig, limited} {
		e.StoreKubeconfig("edge", path)
		web.Edit(fmt.Sprintf("values: {value: v%d}", i)).AwaitRevision(int32(i + 2))
	}
}

func TestChangeAfterRepointingAKubeconfigNeverReachesTheOldCluster(t *testing.T) {
	for _, change := range []string{"deletion", "edit"} {
		t.Run(change, func(t *testing.T) {
			e, _ := start(t)
			old := h.Remote(t, 0).Join(e, "edge")
			proxy := behindProxy(e, old, "edge")
			e.Publish("1.0.0", h.ConfigMap("settings"))
			web := declareIn(e, old, "edge", "web", "values: {value: one}").AwaitReady()

			// A pass that lists the records has read the kubeconfig, and not yet the declaration.
			var held atomic.Bool
			resume := make(chan struct{})
			proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
				if request.Verb != "list" || request.Resource != "secrets" || request.Namespace != e.Namespace {
					return nil
				}
				held.Store(true)
				return faultproxy.Hold(resume)
			})
			web.Edit("timeout: 4m")
			e.Eventually("a pass to list the records", held.Load)
			e.StoreKubeconfig("edge", h.Cluster.Kubeconfig)
			if change == "deletion" {
				web.Delete()
				close(resume)
				e.WantText(awaitClusterChanged(e, web), "deletionPolicy: Orphan")
				web.Edit("deletionPolicy: Orphan").AwaitGone()
			} else {
				web.Edit("values: {value: two}")
				close(resume)
				awaitClusterChanged(e, web)
			}
			web.WantHistory("1 deployed")
			h.Want(e, "the value in the old cluster", settingIn(e, old), "one")
		})
	}
}
