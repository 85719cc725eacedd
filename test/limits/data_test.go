package limits

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestAccountThatMayNotListClaimsKeepsWhatCouldOwnOne(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Files{"database.yaml": `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: main, image: server}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`})
	e.Kubectl("", "create", "serviceaccount", "narrow")
	e.Kubectl("", "create", "role", "narrow", "--verb=get,list,create,update,patch,delete",
		"--resource=secrets,configmaps,statefulsets")
	e.Kubectl("", "create", "rolebinding", "narrow", "--role=narrow", "--serviceaccount="+e.Namespace+":narrow")
	web := e.Declare("web", "serviceAccountName: narrow").AwaitReady()
	web.Delete().AwaitGone()
	h.Want(e, "the ConfigMap", e.Value("settings"), "absent")
	h.Want(e, "the StatefulSet stays", h.Read[appsv1.StatefulSet](e, "db") != nil, true)
	e.WantText(web.AwaitEvent("DataKept"), "StatefulSet", "may not list the PersistentVolumeClaims")
}
