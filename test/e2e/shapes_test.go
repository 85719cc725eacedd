package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

var lists = h.Files{"lists.yaml": `apiVersion: v1
kind: List
metadata: {name: named}
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {value: {{ quote .Values.value }} }}
---
apiVersion: v1
kind: ConfigMapList
items:
  - {metadata: {name: typed-{{ .Values.value }} }}
---
apiVersion: v1
kind: List
metadata: {name: empty}
items: []
`}

// configMaps returns the names of those that Kubernetes has not made.
func configMaps(e *h.Env) string {
	e.T.Helper()
	return e.Kubectl("", "get", "configmaps", "--field-selector=metadata.name!=kube-root-ca.crt", "-o=jsonpath={..metadata.name}")
}

func TestListsAreUnpackedInEveryRole(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", lists, h.Files{
		"nested.yaml": `{apiVersion: v1, kind: List, items: [null, {apiVersion: v1, kind: List, items: null},
  {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: nested}}]}]}`,
		"hook.yaml": `apiVersion: v1
kind: List
metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}}
items:
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate}
    spec: {template: {spec: {restartPolicy: Never, serviceAccountName: migrate, containers: [{name: main, image: job}]}}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: migrate}}
`,
		"crds/list.yaml": `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"name": "all"},
  "items": [{"metadata": {"name": "first"}}]}
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "second"}}`,
	})
	web := e.Declare("web", `{values: {value: one},
  patches: [{target: {kind: ConfigMap, name: typed-.*}, patch: '[{op: add, path: /data, value: {value: patched}}]'}]}`).AwaitReady()
	h.Want(e, "ConfigMaps", configMaps(e), "first listed nested second typed-one")
	web.Edit("values: {value: two}").AwaitReady()
	h.Want(e, "values", e.Value("listed")+" "+e.Value("typed-two")+" "+e.Value("typed-one"), "two patched absent")
	e.WantStarted("migrate migrate")
	web.Delete().AwaitGone()
	h.Want(e, "ConfigMaps after the uninstall", configMaps(e), "first second")
}

func TestListsOfAnAdoptedReleaseAreUninstalled(t *testing.T) {
	e, _ := start(t)
	e.Helm3("install", "web", e.Publish("1.0.0", lists), "--set=value=one")
	web := e.Declare("web", "values: {value: one}").AwaitReady().WantHistory("1 deployed")
	web.Delete().AwaitGone()
	h.Want(e, "ConfigMaps", configMaps(e), "")
}

// generated turns the name of each template into a generateName.
func generated(files h.Files) h.Files {
	for name, text := range files {
		files[name] = strings.Replace(text, "  name: ", "  generateName: ", 1)
	}
	return files
}

// prefixesStarted lists the starts so far, without what was added to each generateName.
func prefixesStarted(e *h.Env) string {
	return regexp.MustCompile(`-\w{5}\b`).ReplaceAllString(strings.Join(e.Started(), " "), "")
}

func TestHookWithGenerateNameRunsOnceEachTimeDespiteACrash(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", generated(h.Job("migrate-", h.Hook("pre-install,pre-upgrade,pre-delete"))),
		generated(h.Pod("check-", h.Hook("test"))), generated(h.Job("seed-", h.Hook("post-install"))))
	release, stop := hold(e, "migrate-"), fail(e, "seed-")
	web := e.Declare("web", "")
	e.Eventually("the hook to start", func() bool { return len(e.Started()) > 0 })
	controller.Kill()
	release()
	e.StartController()
	failed := regexp.MustCompile(`seed-\w{5}`).FindString(web.AwaitMessage("failed").Message)
	stop()
	e.Pawl("retry", "web", "--skip-hook", failed)
	web.AwaitRevision(2)
	h.Want(e, "starts of the install", prefixesStarted(e), "migrate seed")

	web.Edit("{values: {value: two}, test: true}").AwaitReady().Delete().AwaitGone()
	h.Want(e, "starts", prefixesStarted(e), "migrate seed migrate check migrate")
	h.Want(e, "distinct names", len(slices.Compact(slices.Sorted(slices.Values(e.Started())))), 5)
}

func TestObjectWithGenerateNameIsUpdatedAndUninstalled(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", generated(h.ConfigMap("settings-")), generated(h.Job("work-", nil)))
	web := e.Declare("web", "waitForJobs: true").AwaitReady()
	name := configMaps(e)
	web.Edit("values: {value: two}").AwaitReady()
	h.Want(e, "the ConfigMap", configMaps(e)+" "+e.Value(name), name+" two")
	h.Want(e, "starts", prefixesStarted(e), "work work")
	web.Delete().AwaitGone()
	h.Want(e, "what is left", configMaps(e)+e.Kubectl("", "get", "jobs", "-o=name"), "")
}

func TestWhatAGeneratedHookMakesOfASecretIsHidden(t *testing.T) {
	e, _ := start(t)
	e.Kubectl("", "create", "secret", "generic", "login", "--from-literal=values.yaml=password: zqhunter42")
	e.Publish("1.0.0", generated(h.Pod("check-", h.Hook("post-install"), "dnsPolicy: {{ upper .Values.password }}")))
	message := e.Declare("web", "valuesFrom: [{kind: Secret, name: login}]").AwaitMessage("dnsPolicy").Message
	h.Want(e, "the secret is in "+message, strings.Contains(message, "ZQHUNTER42"), false)
}

func TestMalformedHookMattersOnlyWhenItIsDue(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"check.yaml": "{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: test}}}"})
	web := e.Declare("web", "").AwaitReady().Edit("{values: {value: two}, test: true}")
	e.WantText(web.AwaitStalled("ManifestInvalid"), "check.yaml", "metadata.name")
	web.WantHistory("1 deployed")
}

func TestWhatAReleaseMadeStaysItsOwnInAnyRole(t *testing.T) {
	for _, installer := range []string{"Pawl", "Helm 3", "Helm 4"} {
		t.Run(installer, func(t *testing.T) {
			e, _ := start(t)
			asHook := h.Hook("pre-install,pre-upgrade", "hook-delete-policy: hook-failed")
			chart := e.Publish("1.0.0", h.ConfigMap("settings", asHook...), h.Job("setup", asHook))
			e.Publish("2.0.0", h.ConfigMap("settings"), h.Job("setup", nil, "completions: 1", "completionMode: Indexed"))
			switch installer {
			case "Helm 3":
				e.Helm3("install", "web", chart)
			case "Helm 4":
				e.Helm("install", "web", chart)
			}
			web := e.Declare("web", "waitForJobs: true").AwaitReady()
			uid := uidOfSettings(e)

			web.Edit("{chart: {version: 2.0.0}, values: {value: ordinary}}").AwaitReady()
			settings := h.Read[corev1.ConfigMap](e, "settings")
			h.Want(e, "the ConfigMap", fmt.Sprint(settings.Data, settings.Annotations["helm.sh/hook"]), "map[value:ordinary]")
			e.WantStarted("setup setup")

			web.Edit("{chart: {version: 1.0.0}, values: {value: hook}}").AwaitReady()
			h.Want(e, "the value", e.Value("settings"), "hook")
			h.Want(e, "the UID", uidOfSettings(e), uid)
			h.Want(e, "the Job is a hook", h.Read[batchv1.Job](e, "setup").Annotations["helm.sh/hook"] != "", true)
			e.WantStarted("setup setup setup")
		})
	}
}

func TestAnothersObjectIsNotTakenForAnEarlierHook(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings", h.Hook("pre-delete")...), h.ConfigMap("shared", h.Hook("pre-install")...))
	e.Publish("2.0.0", h.ConfigMap("settings"))
	e.Publish("3.0.0", h.ConfigMap("shared"))
	e.Kubectl("", "create", "configmap", "settings")
	web := e.Declare("web", "").AwaitReady()
	e.Declare("other", "").AwaitReady()
	e.WantText(web.Edit("chart: {version: 2.0.0}").AwaitStalled("OwnershipConflict"), "no Helm release")
	e.WantText(web.Edit("chart: {version: 3.0.0}").AwaitStalled("OwnershipConflict"), e.Namespace+"/other")
}

func TestChartWithCRDsMayHoldTheNamespaceThatIsCreatedForIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{
		"crds/a.yaml":    h.CRD(e.Namespace+".example", "v1"),
		"namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }} }}",
	})
	e.Declare("web", "{createNamespace: true, targetNamespace: "+e.Namespace+"-target}").AwaitReady().WantHistory("1 deployed")
}

// widget is a template of an object of the kind that h.CRD defines.
func widget(group string, annotations ...string) h.Files {
	return h.Files{"widget.yaml": fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, metadata: {name: main, annotations: {%s}}}",
		group, strings.Join(annotations, ", "))}
}

// crdWriter is a template of a ClusterRole that may write CRDs, and read what is in a group.
func crdWriter(group string) h.Files {
	return h.Files{"role.yaml": `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }} }
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  - {apiGroups: [` + group + `], resources: ["*"], verbs: [get]}
`}
}

func TestKindThatTheChartRegistersIsAwaited(t *testing.T) {
	for name, chart := range map[string]func(group string) []h.Files{
		"hook after an operator": func(group string) []h.Files {
			return []h.Files{h.Deployment("operator"), widget(group, h.Hook("post-install")...)}
		},
		"object after an operator": func(group string) []h.Files {
			return []h.Files{h.Deployment("operator"), crdWriter(group), widget(group)}
		},
		"object after a hook": func(group string) []h.Files {
			return []h.Files{h.Job("install-crds", h.Hook("pre-install")), widget(group)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			group := e.Namespace + ".example"
			e.Publish("1.0.0", chart(group)...)
			web := e.Declare("web", "")
			web.AwaitMessage("trying again")
			e.Kubectl(h.CRD(group, "v1"), "apply", "-f", "-")
			web.AwaitReady().WantHistory("1 deployed")
			e.WantText(e.Kubectl("", "get", "widgets."+group, "-o=name"), "main")
		})
	}
}

func TestKindThatNothingCanRegisterCostsNoRevision(t *testing.T) {
	e, _ := start(t)
	group, operator := e.Namespace+".example", h.Deployment("operator")
	misspelt := h.Files{"job.yaml": `{apiVersion: batch/v1, kind: Jbo,
  metadata: {name: a, annotations: {helm.sh/hook: post-install}}}`}
	charts := [][]h.Files{
		{operator, crdWriter("batch"), misspelt},
		{operator, widget(group, h.Hook("pre-install")...)},
		{h.ConfigMap("settings"), widget(group, h.Hook("post-install")...)},
		{operator, h.Job("migrate", h.Hook("pre-install")), widget(group)},
		{operator, crdWriter("apps"), widget(group)},
		{operator, h.Files{"crd.yaml": h.CRD(group, "v2")}, widget(group, h.Hook("post-install")...)},
	}
	for i, chart := range charts {
		e.Publish(fmt.Sprint("1.0.", i), chart...)
	}
	for i := range charts {
		web := e.Declare(fmt.Sprint("web-", i), fmt.Sprintf("chart: {version: 1.0.%d}", i))
		h.Want(e, web.Name, web.AwaitMessage("does not serve").Reason, "KindMissing")
		web.WantHistory("")
	}
}
