package limits

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestTooManyObjectsAreRefusedWithoutARevision(t *testing.T) {
	e, _ := start(t)
	const each = `{{ range until (int .Values.count) }}`
	e.Publish("1.0.0", h.Files{"many.yaml": each + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: n{{ . }} }}{{ end }}"})
	const list = "apiVersion: v1\nkind: ConfigMapList\nitems:" + each + "\n- metadata: {name: n{{ . }} }{{ end }}"
	e.Publish("2.0.0", h.Files{"many.yaml": list})
	e.Publish("3.0.0", h.Files{"many.yaml": list + "\nmetadata: {annotations: {helm.sh/hook: pre-delete}}"})
	for i, c := range []struct{ spec, reason, cause string }{
		{"values: {count: 100000}", "RenderLimitExceeded", "more than 10000 objects"},
		{"{chart: {version: 2.0.0}, values: {count: 100000}}", "RenderLimitExceeded", "more than 10000 objects"},
		{"{chart: {version: 2.0.0}, values: {count: 10001}}", "RenderLimitExceeded", "more than 10000 objects"},
		{"{chart: {version: 3.0.0}, values: {count: 2500}}", "RecordTooLarge", "2500 hooks"},
	} {
		web := e.Declare(fmt.Sprint("web-", i), c.spec)
		e.WantText(web.AwaitStalled(c.reason), c.cause)
		web.WantHistory("")
	}
}

// The names are as long as any can be, and do not compress, so the two revisions have more than an annotation holds.
func TestInventoryHoldsWhatTheRecordsDo(t *testing.T) {
	e := parallel(t)
	e.StartController(h.RealRenameWindow)
	count, err := strconv.Atoi(os.Getenv("PAWL_OBJECTS"))
	if err != nil {
		count = 600
	}
	e.Publish("1.0.0", h.Files{"many.yaml": `{{ range until (int .Values.count) }}{{ $seed := print $.Values.value . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print $.Values.value (sha512sum $seed) (sha512sum (upper $seed)) | trunc 253 }}
  labels: {set: {{ $.Values.value }} }
{{ end }}`})
	countOf := func(set string) int {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
		e.Must(h.Client.List(t.Context(), list, client.InNamespace(e.Namespace), client.MatchingLabels{"set": set}))
		return len(list.Items)
	}
	web := e.Declare("web", fmt.Sprintf("values: {value: old, count: %d}", count)).AwaitReady()
	web.Edit("values: {value: new}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "old objects", countOf("old"), 0)
	h.Want(e, "new objects", countOf("new"), count)

	successor := e.Declare("site", fmt.Sprintf("{releaseName: web, values: {value: new, count: %d}}", count))
	successor.AwaitStalled("ReleaseConflict")
	web.Delete().AwaitGone()
	inventory := successor.AwaitReady().Get().Annotations["pawl.dev/inventory"]
	h.Want(e, "the inventory names an object", strings.Contains(inventory, "ConfigMap//"), false)
	h.Want(e, "objects after the Release was renamed", countOf("new"), count)

	// It has the release's marks, as a person's copy would, and is in no revision.
	e.Kubectl(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: copy,
  labels: {set: new, app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: %s}}}`, e.Namespace)+"\n---\n", "create", "-f", "-")
	e.Kubectl("", "delete", "secrets", "--selector=owner=helm")
	successor.AwaitStalled("RecordsMissing")
	successor.Delete().AwaitGone()
	h.Want(e, "objects after the uninstall", countOf("new"), 1)
}
