package differential

import (
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestFixturesAgree(t *testing.T) {
	t.Parallel()
	runTogether(t, map[string]func(*testing.T){
		"objects":         objectLifecycle.check,
		"hook events":     hookEvents.check,
		"hook order":      hookOrder.check,
		"delete policies": deletePolicies.check,
		"failures":        failures.check,
	})
}

var (
	settings = h.ConfigMap("settings")
	one      = options{values: "value: one"}
	two      = options{values: "value: two"}
	three    = options{values: "value: three"}
)

const (
	keep        = "helm.sh/resource-policy: keep"
	widgetGroup = placeholder + ".test"
)

func widget(name string) string {
	return "apiVersion: " + widgetGroup + "/v1\nkind: Widget\nmetadata: {name: " + name + "}\nspec: {size: small}\n"
}

// ferry uses what a chart can do apart from hooks.
var ferry = h.Files{
	"Chart.yaml": `apiVersion: v2
name: app
version: VERSION
appVersion: "7.1"
kubeVersion: ">=1.30.0-0"
dependencies:
  - {name: berth, version: 0.2.0, alias: north, condition: north.enabled, import-values: [{child: depth, parent: imported}]}
  - {name: berth, version: 0.2.0, alias: south, condition: south.enabled}
  - {name: kiosk, version: 0.1.0, tags: [retail]}
  - {name: signs, version: 0.1.0}
`,
	"values.yaml": `seats: 120
fares: {adult: 4.5, child: 2, dog: 1}
global: {line: blue}
north: {enabled: true}
south: {enabled: false, label: far}
tags: {retail: false}
`,
	"values.schema.json": `{"type": "object", "required": ["seats"], "properties": {"seats": {"type": "integer", "minimum": 1}}}`,
	"crds/widgets.yaml":  h.CRD(widgetGroup, "v1", "size"),
	"files/tides.txt":    "06:10 high\r\n12:25 low\r\n",
	"NOTES.txt":          "{{ .Release.Name }} sails with {{ .Values.seats }} seats, in revision {{ .Release.Revision }}.\n",
	"empty.yaml":         "{{- /* Renders to nothing. */ -}}\n",
	"comment.yaml":       "# Renders to a comment.\n",
	"widget.yaml":        widget("ramp"),
	"timetable.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: timetable
  labels: {sign: {{ include "signs.title" . }}}
data:
  release: {{ toJson .Release | quote }}
  values: {{ toJson .Values | quote }}
  seats: {{ .Values.seats | quote }}
  tides: {{ .Files.Get "files/tides.txt" | quote }}
  greeting: {{ tpl "Välkommen ombord, {{ .Chart.AppVersion }}" . | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  widgets: {{ .Capabilities.APIVersions.Has "NAMESPACE.test/v1/Widget" | quote }}
  {{- range $rider, $fare := .Values.fares }}
  fare.{{ $rider }}: {{ $fare | quote }}
  {{- end }}
`,
	"logbook.yaml": `{{- $before := lookup "v1" "ConfigMap" .Release.Namespace "logbook" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: logbook}
data:
  crossings: "{{ dig "data" "crossings" "" $before }}x"
  harbour: {{ dig "data" "name" "unknown" (lookup "v1" "ConfigMap" .Release.Namespace "harbour") }}
  berths: "{{ range (lookup "v1" "Service" .Release.Namespace "").items }}{{ .metadata.name }};{{ end }}"
`,
	"crew.yaml": `apiVersion: v1
kind: ServiceAccountList
items: [{metadata: {name: cook}}]
---
apiVersion: v1
kind: List
metadata: {name: crew}
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: skipper}}
  {{- if .Release.IsInstall }}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: pilot}}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: locker}
stringData: {code: "0417"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: crew.NAMESPACE.test}
value: 10
`,
	"charts/berth/Chart.yaml":          "apiVersion: v2\nname: berth\nversion: 0.2.0\n",
	"charts/berth/values.yaml":         "label: near\ndepth: {metres: 6}\n",
	"charts/berth/templates/NOTES.txt": "A subchart's notes are not shown.\n",
	"charts/berth/templates/service.yaml": `apiVersion: v1
kind: Service
metadata:
  name: {{ .Chart.Name }}
  labels: {berth: {{ .Values.label }}, line: {{ .Values.global.line }}}
spec: {ports: [{port: 80}]}
`,
	"charts/kiosk/Chart.yaml":           "apiVersion: v2\nname: kiosk\nversion: 0.1.0\n",
	"charts/kiosk/templates/stock.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: stock}}\n",
	"charts/signs/Chart.yaml":           "apiVersion: v2\nname: signs\nversion: 0.1.0\ntype: library\n",
	"charts/signs/templates/_title.tpl": `{{ define "signs.title" }}{{ .Chart.Name }}-{{ .Chart.Version }}{{ end }}`,
}

var objectLifecycle = scenario{
	{
		name:    "install",
		kubectl: "create configmap harbour --from-literal=name=Ystad",
		chart: []h.Files{
			ferry, h.Deployment("engine"), h.Claim("hold", keep), h.ConfigMap("pruned"), h.ConfigMap("spared", keep),
		},
		want: facts{
			"history": "1 deployed", "revision 1/info/notes": "web sails with 120 seats*",
			"live ConfigMap logbook/data/harbour": "Ystad", "live Service north/kind": "Service",
			"live Service south/kind": absent,
		},
	},
	{
		name:  "upgrade to a chart with fewer objects",
		chart: []h.Files{ferry, h.Deployment("engine"), h.Claim("hold", keep)},
		options: options{values: "{seats: 12000000, image: next, fares: {dog: null}, " +
			"north: {enabled: false}, south: {enabled: true}, tags: {retail: true}}"},
		want: facts{
			"history": "1 superseded, 2 deployed", "revision 2/config/fares/dog": "null",
			"live ConfigMap logbook/data/crossings": "xx",
			"live ConfigMap pruned/kind":            absent,
			"live ServiceAccount pilot/kind":        absent, "live ConfigMap spared/kind": "ConfigMap",
			"live Service south/metadata/labels/berth": "far", "live ConfigMap stock/kind": "ConfigMap",
		},
	},
	{name: "break the schema", options: options{values: "seats: 0"}, want: facts{
		"outcome": "failed", "history": "1 superseded, 2 deployed",
	}},
	{name: "return to the defaults", want: facts{"history": "*, 3 deployed", "live ConfigMap timetable/data/fare.dog": "1"}},
	{name: "uninstall", uninstall: true, want: facts{
		"history": "", "live Deployment engine/kind": absent, "live PersistentVolumeClaim hold/kind": "PersistentVolumeClaim",
		"live CustomResourceDefinition widgets.NAMESPACE.test/kind": "CustomResourceDefinition",
	}},
}

var hookEvents = scenario{
	{
		name: "install and test",
		chart: []h.Files{
			settings, h.Job("seed", nil),
			h.Pod("pre-install", h.Hook("pre-install")), h.Pod("post-install", h.Hook("post-install")),
			h.Pod("pre-upgrade", h.Hook("pre-upgrade")), h.Pod("post-upgrade", h.Hook("post-upgrade")),
			h.Pod("pre-rollback", h.Hook("pre-rollback")), h.Pod("post-rollback", h.Hook("post-rollback")),
			h.Pod("pre-delete", h.Hook("pre-delete")), h.Pod("post-delete", h.Hook("post-delete")),
			h.Pod("test", h.Hook("test")), h.Pod("test-alias", h.Hook("test-success")),
			h.ConfigMap("several", h.Hook("post-install, pre-upgrade,pre-rollback,post-delete")...),
			h.ConfigMap("unknown-event", h.Hook("pre-install,mid-install")...),
		},
		options: options{values: "value: one", test: true, waitForJobs: true},
		want:    facts{"history": "1 deployed", "starts": "pre-install seed post-install test test-alias"},
	},
	{name: "upgrade", options: two, want: facts{
		"order": "create Pod pre-upgrade, delete ConfigMap several, create ConfigMap several, manifest, create Pod post-upgrade",
	}},
	{name: "fail and roll back", options: options{values: "value: three", rollBack: true}, failing: "post-upgrade", want: facts{
		"history":                     "1 superseded, 2 superseded, 3 failed, 4 deployed",
		"starts":                      "pre-upgrade post-upgrade pre-rollback post-rollback",
		"revision 4/info/description": "Rollback to 2", "live ConfigMap settings/data/value": "two",
	}},
	{name: "uninstall", uninstall: true, want: facts{"history": "", "starts": "pre-delete post-delete"}},
}

func weighted(weight string) []string { return h.Hook("pre-install", `hook-weight: "`+weight+`"`) }

var hookOrder = scenario{{
	name: "install",
	chart: []h.Files{
		settings,
		h.ConfigMap("a-ten", weighted("10")...), h.ConfigMap("b-nine", weighted("9")...),
		h.ConfigMap("z-negative", weighted("-3")...),
		h.ConfigMap("m-unparsable", weighted("soon")...),
		h.ConfigMap("n-unweighted", h.Hook("pre-install")...), h.Pod("l-zero", weighted("0")),
		h.Job("tie", weighted("5")), h.Pod("tie", weighted("5")), h.ConfigMap("tie", weighted("5")...),
		{
			"charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 0.1.0\n",
			"charts/sub/templates/hook.yaml": `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: of-subchart, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "7"}}}`,
		},
	},
	want: facts{"order": "create ConfigMap z-negative, create Pod l-zero, " +
		"create ConfigMap m-unparsable, create ConfigMap n-unweighted, " +
		"create ConfigMap tie, create Pod tie, create Job tie, create ConfigMap of-subchart, " +
		"create ConfigMap b-nine, create ConfigMap a-ten, manifest"},
}}

func deletedOn(policies string) []string {
	return h.Hook("pre-install,pre-upgrade", "hook-delete-policy: "+policies)
}

var deletePolicies = scenario{
	{
		name: "install",
		chart: []h.Files{
			settings,
			h.ConfigMap("a-default", h.Hook("pre-install,pre-upgrade")...),
			h.ConfigMap("b-before", deletedOn("before-hook-creation")...),
			h.ConfigMap("c-succeeded", deletedOn("hook-succeeded")...),
			h.Pod("d-failed", deletedOn("before-hook-creation,hook-failed")),
			h.Pod("e-succeeded", deletedOn("before-hook-creation,hook-succeeded")),
			h.Job("f-either", deletedOn("hook-succeeded, hook-failed")),
		},
		options: one,
		want: facts{
			"order": "*create Job f-either, delete Job f-either, delete Pod e-succeeded, delete ConfigMap c-succeeded, manifest",
		},
	},
	{name: "fail a hook that is then deleted", options: two, failing: "d-failed", want: facts{
		"history": "1 deployed, 2 failed", "live Pod d-failed/kind": absent, "live ConfigMap c-succeeded/kind": absent,
	}},
	{name: "fail a hook that stays", options: three, failing: "e-succeeded", want: facts{
		"history": "1 deployed, 2 failed, 3 failed", "live Pod e-succeeded/kind": "Pod",
	}},
	{name: "recover", options: options{values: "value: four"}, want: facts{
		"history": "1 superseded, 2 failed, 3 failed, 4 deployed",
	}},
	{name: "uninstall", uninstall: true, want: facts{"history": "", "live ConfigMap a-default/kind": "ConfigMap"}},
}

var failures = scenario{
	{
		name:    "fail an install",
		chart:   []h.Files{settings, h.Job("verify", h.Hook("post-install")), h.Pod("drain", h.Hook("pre-delete"))},
		failing: "verify",
		want:    facts{"history": "1 failed", "revision 1/info/description": `Release "web" failed`},
	},
	{name: "uninstall it", uninstall: true, want: facts{"history": "", "starts": "drain"}},
	{name: "install", chart: []h.Files{settings}, want: facts{"history": "1 deployed"}},
	{
		name: "fail an upgrade on a refused object, and roll back",
		chart: []h.Files{settings, h.ConfigMap("added"), {"service.yaml": `{apiVersion: v1, kind: Service, metadata: {name: bad},
  spec: {ports: [{port: 70000}]}}`}},
		options: options{values: "value: two", rollBack: true, untried: true},
		want: facts{
			"history": "1 superseded, 2 failed, 3 deployed", "revision 2/info/description": `Upgrade "web" failed`,
			"live ConfigMap settings/data/value": "none", "live ConfigMap added/kind": absent,
		},
	},
	{
		name: "meet someone else's object", kubectl: "create configmap taken", chart: []h.Files{settings, h.ConfigMap("taken")},
		want: facts{"outcome": "failed", "history": "1 superseded, 2 failed, 3 deployed"},
	},
}
