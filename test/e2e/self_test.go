package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestPawlDoesNotUninstallTheReleaseOfItsOwnAccount(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Helm("install", "own", e.Publish("1.0.0",
		h.Files{"account.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ .Release.Name }}}}"}))
	e.Kubectl("", "create", "clusterrolebinding", e.Namespace, "--clusterrole=cluster-admin",
		"--serviceaccount="+e.Namespace+":own")
	config, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig)
	e.Must(err)
	token := strings.TrimSpace(e.Kubectl("", "create", "token", "own"))
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: token}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	e.Must(clientcmd.WriteToFile(*config, path))
	e.StartController("--kubeconfig=" + path)

	own, other := e.Declare("own", "").AwaitReady(), e.Declare("other", "").AwaitReady()
	other.Delete()
	own.Delete().AwaitGone()
	own.WantHistory("1 deployed")
	e.WantText(own.AwaitEvent("Orphaned"), "it holds Pawl itself")
	other.AwaitGone()
	other.WantHistory("")
}
