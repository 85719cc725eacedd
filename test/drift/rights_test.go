package drift

import (
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// grant gives the account deployer these verbs on ConfigMaps, and waits until it has the one and lacks the other.
func (s *stage) grant(verbs, has, lacks string) {
	s.Kubectl(`apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: deployer}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: ["*"]}
  - {apiGroups: [""], resources: [configmaps], verbs: [`+verbs+`]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects: [{kind: ServiceAccount, name: deployer}]
`, "apply", "-f", "-")
	may := func(verb string) bool {
		_, err := h.Run("", h.Cluster.Tools.Kubectl, "auth", "can-i", verb,
			"configmaps", "-n", s.Namespace, "--as=system:serviceaccount:"+s.Namespace+":deployer")
		return err == nil
	}
	s.Eventually("the change of rights", func() bool { return may(has) && !may(lacks) })
}

func TestDriftIsJudgedWithTheAccountsRights(t *testing.T) {
	s := start(t)
	s.grant("get, create, patch", "patch", "watch")
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", "{serviceAccountName: deployer, values: {value: one}, drift: {mode: Correct}}").AwaitReady()
	s.setValue("settings", "two", "someone")
	s.awaitValue("settings", "one")

	s.grant("get", "get", "patch")
	s.setValue("settings", "two", "someone")
	awaitDrift(web, metav1.ConditionTrue,
		"RepairFailed", "/data/value was changed by someone", "cannot patch", "/deployer", "RoleBinding")

	s.grant("list", "list", "get")
	s.setValue("settings", "three", "someone")
	awaitDrift(web, metav1.ConditionUnknown,
		"NotCompared", "/settings cannot be compared", "cannot get", "/deployer", "RoleBinding")
	web.AwaitReady()
	s.settle()

	s.grant("get, patch", "get", "list")
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")
	h.Want(s.Env, "value", s.Value("settings"), "one")
	s.wantNone("requests with Pawl's own rights",
		s.since(0, func(r faultproxy.Request) bool { return r.Name == "settings" && r.Impersonates == "" }))
}

func TestAKubeconfigForOneNamespaceIsEnough(t *testing.T) {
	s := start(t)
	storeKubeconfig := func() {
		path, token := filepath.Join(t.TempDir(), "kubeconfig"), strings.TrimSpace(s.Kubectl("", "create", "token", "deployer"))
		config, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig)
		s.Must(err)
		s.Must(clientcmdapi.FlattenConfig(config))
		config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: token}
		s.Must(clientcmd.WriteToFile(*config, path))
		s.StoreKubeconfig("edge", path)
	}
	s.grant("get, create, patch", "patch", "watch")
	storeKubeconfig()
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", "{kubeConfig: {secretRef: {name: edge}}, values: {value: one}, drift: {mode: Correct}}").AwaitReady()
	awaitDrift(web, metav1.ConditionUnknown, "NotCompared", "watch ConfigMap", "is forbidden")

	s.grant("get, create, patch, list, watch", "watch", "delete")
	storeKubeconfig()
	awaitNoDrift(web)
	for _, value := range []string{"two", "three"} {
		s.setValue("settings", value, "someone")
		s.awaitValue("settings", "one")
	}
	s.Kubectl("", "delete", "secret/edge")
	awaitDrift(web, metav1.ConditionUnknown, "NotCompared", "cannot be read")
}
