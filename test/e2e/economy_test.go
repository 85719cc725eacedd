package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// sent lists the distinct requests of a verb that have been made since an earlier count of all.
func sent(proxy *faultproxy.Proxy, since int, verb string) string {
	var names []string
	for _, request := range proxy.Requests()[since:] {
		if request.Verb == verb {
			names = append(names, request.Resource+"/"+request.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func TestUpgradeAppliesOnlyWhatTheChartOrSomeoneElseHasChanged(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	group := e.Namespace + ".example"
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Files{"crds/widget.yaml": h.CRD(group, "v1", "size"), "fixed.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {name: untouched}, data: {a: declared}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: edited}, data: {a: declared}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: emptied}, data: {a: declared}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: declared}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {a: declared}, ports: [{port: 80}]}}
`})
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "drift: {mode: \"Off\"}").AwaitReady()

	before := len(proxy.Requests())
	web.Edit("values: {value: second}").AwaitReady()
	h.Want(e, "applies", sent(proxy, before, "apply"), "configmaps/settings")

	for _, edit := range [][]string{
		{"configmap/edited", `{"data":{"a":"by hand"}}`},
		{"configmap/emptied", `{"data":null}`},
		{"secret/login", `{"stringData":{"a":"by hand"}}`},
		{"service/web", `{"spec":{"selector":{"b":"added"}}}`},
		{
			"crd/widgets." + group,
			`{"spec":{"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`,
		},
	} {
		e.Kubectl("", "patch", edit[0], "--type=merge", "-p", edit[1])
	}
	before = len(proxy.Requests())
	web.Edit("values: {value: third}").AwaitReady().WantHistory("1 superseded, 2 superseded, 3 deployed")
	h.Want(e, "applies", sent(proxy, before, "apply"),
		"configmaps/edited configmaps/emptied configmaps/settings customresourcedefinitions/widgets."+group+
			" secrets/login services/web")
	h.Want(e, "the objects", e.Kubectl("", "get", "configmap/edited", "configmap/emptied", "secret/login", "service/web",
		"-o=jsonpath={range .items[*]}{.data.a}{.spec.selector};{end}"),
		`declared;declared;ZGVjbGFyZWQ=;{"a":"declared"};`)
	e.WantText(e.Kubectl("", "get", "crd/widgets."+group, "-o=jsonpath={.spec.versions}"), "size")
}

func TestUpgradeRemovesAFieldThatAForgottenRevisionAdded(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	chart := e.Publish("1.0.0", h.ConfigMap("settings"), h.Files{
		"fixed.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: fixed},
  data: {a: declared{{ if .Values.more }}, b: added{{ end }}}}`,
	})
	controller := e.StartController()
	web := e.Declare("web", "").AwaitReady()
	controller.Kill()
	first := web.Records()[0]
	e.Helm("upgrade", "web", chart, "--set=more=true")
	e.Kubectl("", "delete", "secret", "sh.helm.release.v1.web.v2")
	first.ResourceVersion = ""
	e.Must(h.Client.Update(t.Context(), &first))
	e.StartController()
	web.Edit("values: {value: second}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the data", e.Kubectl("", "get", "configmap/fixed", "-o=jsonpath={.data}"), `{"a":"declared"}`)
}

func TestStalledWatchOfTheRecordsCausesNoClaimOnAnOldHistory(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	chart := e.Publish("1.0.0", h.ConfigMap("settings"))
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	defer proxy.HoldWatchesOf("secrets")()
	// This frees the name of revision 2.
	for i := range 3 {
		e.Helm("upgrade", "web", chart, "--history-max=2", "--set", fmt.Sprint("value=", i))
	}
	before := len(proxy.Requests())
	web.Edit("values: {value: declared}").AwaitRevision(5).AwaitReady().WantHistory("3 superseded, 4 superseded, 5 deployed")
	h.Want(e, "value", e.Value("settings"), "declared")
	h.Want(e, "records created", strings.Count(sent(proxy, before, "create"), "secrets/"), 1)
	web.Delete().AwaitGone()
	web.WantHistory("")
}

// An API server that cannot stream a list refuses a watch that asks for one. Here the list's second page also expires.
func TestRecordsAreMirroredWithoutStreamedLists(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	first := e.StartController()
	web := e.Declare("web", "").AwaitReady()
	first.Kill()
	web.Edit("values: {value: second}")
	for i := range 500 { // A page of them, before the records.
		e.Create(&corev1.Secret{ObjectMeta: e.Meta(fmt.Sprint("other-", i)), Type: "example.com/filler"})
	}
	defer e.Kubectl("", "delete", "--raw", "/api/v1/namespaces/"+e.Namespace+"/secrets")
	var refused atomic.Bool
	var pages atomic.Int32
	proxy, _ := startUnderPolicy(e, func(request faultproxy.Request) faultproxy.Fault {
		switch {
		case request.Resource != "secrets" || request.Namespace != "":
		case request.Verb == "watch" && !refused.Swap(true):
			return faultproxy.Status(http.StatusUnprocessableEntity)
		case request.Verb == "list" && pages.Add(1) == 2:
			return faultproxy.Status(http.StatusGone)
		}
		return nil
	})
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
	e.Helm("rollback", "web", "1")
	web.AwaitRevision(3)
	h.Want(e, "a list of all Secrets", slices.ContainsFunc(proxy.Requests(), func(request faultproxy.Request) bool {
		return request.Verb == "list" && request.Resource == "secrets" && request.Namespace == ""
	}), true)
}

// docs/reference/performance.md accounts for each of them.
func TestRequestsOfEachOperationOnFiveObjects(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web", "replicas: 0"), h.Files{"fixed.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: b}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
`})
	proxy, _ := startBehindProxy(e)
	// A race with Kubernetes' own writes, or a slow watch, can only add to a count.
	fewest := map[string][]faultproxy.Request{}
	count := func(operation string, do func()) {
		before := len(proxy.Requests())
		do()
		made := slices.DeleteFunc(slices.Clone(proxy.Requests()[before:]), func(request faultproxy.Request) bool {
			// The sweeper looks at the other tests' objects too. Only the tombstone is created elsewhere.
			isOthers := request.Namespace != "" && request.Namespace != e.Namespace && request.Verb != "create"
			return request.Verb == "watch" || request.Resource == "" || isOthers
		})
		if known, found := fewest[operation]; !found || len(made) < len(known) {
			fewest[operation] = made
		}
	}
	want := map[string]int{"install": 17, "upgrade": 17, "uninstall": 17}
	isAbove := func(operation string) bool { return len(fewest[operation]) > want[operation] }
	for round := 1; round == 1 || (round <= 10 && slices.ContainsFunc(slices.Collect(maps.Keys(want)), isAbove)); round++ {
		web := e.Release("web")
		count("install", func() { e.Declare("web", "wait: false").AwaitReady().AwaitHealth(metav1.ConditionTrue) })
		installed := time.Now() // Only what is older than the deletion, to the second, is surely no successor's.
		count("upgrade", func() { web.Edit("values: {value: second, image: second}").AwaitReady() })
		clock.Elapse(time.Until(installed.Add(time.Second)))
		count("uninstall", func() {
			web.Delete().AwaitGone()
			e.Eventually("the last event", func() bool { return strings.Count(sent(proxy, 0, "create"), "events/") >= 3*round })
		})
	}
	for operation, most := range want {
		if isAbove(operation) {
			t.Errorf("each %s took more than %d requests: %v", operation, most, fewest[operation])
		}
	}
}

func TestChangeOfHealthCostsOneRequest(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Deployment("web"))
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "").AwaitReady()
	web.AwaitHealth(metav1.ConditionTrue)
	before := len(proxy.Requests())
	e.Crash("web")
	web.AwaitHealth(metav1.ConditionFalse)
	made := slices.DeleteFunc(slices.Clone(proxy.Requests()[before:]), func(request faultproxy.Request) bool {
		return request.Verb == "watch" || request.Namespace != e.Namespace || request.Subresource == "status"
	})
	h.Want(e, "requests beside the status", fmt.Sprint(made), "[]")
}
