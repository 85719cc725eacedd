package differential

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	h "pawl.dev/pawl/test/internal/harness"
)

// difference is a way in which Pawl departs from Helm on purpose. Nothing else is tolerated.
type difference struct {
	// topic is the first cell of its row in docs/reference/helm.md.
	topic string
	// everywhere holds the rules of a difference that any release can show.
	everywhere []rule
	// steps show any other difference, which is tolerated only there.
	steps scenario
}

func TestDifferencesAreAsListed(t *testing.T) {
	t.Parallel()
	subtests := map[string]func(*testing.T){"Everywhere": scenario{
		{name: "install", kubectl: "create secret generic source --from-literal=pin=48151623",
			chart: []h.Files{settings, h.Job("migrate", h.Hook("pre-upgrade")), {
				"copy.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: copy},
  data: {{ toJson (lookup "v1" "Secret" .Release.Namespace "source").data }}}`,
				"crds/widgets.yaml": h.CRD(widgetGroup, "v1", "size"),
				"webhooks.yaml": `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: none.NAMESPACE.test}}`,
				"lease.yaml": `apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: unranked}
spec: {{- toYaml .Values.lease | nindent 2 }}
`,
				"values.yaml": "lease: {holderIdentity: null, leaseDurationSeconds: 5}",
			}}},
		{name: "fail and roll back", options: options{values: "value: two", rollBack: true}, failing: "migrate",
			differs: toleratedEverywhere()},
	}.check}
	for _, d := range differences {
		if d.steps != nil {
			subtests[d.topic] = d.steps.check
		}
	}
	runTogether(t, subtests)
}

func TestEachDifferenceIsOneRowOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/helm.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Deliberate differences\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var rows []string
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); cells[0] == "" {
			rows = append(rows, strings.ReplaceAll(strings.TrimSpace(cells[1]), "`", ""))
		}
	}
	want := []string{"Topic", "---"}
	for _, d := range differences {
		want = append(want, d.topic)
	}
	if diff := cmp.Diff(want, rows); diff != "" {
		t.Errorf("the table in docs/reference/helm.md is not the list of differences (-list +table):\n%s", diff)
	}
}

func toleratedEverywhere() (rules []rule) {
	for _, d := range differences {
		rules = append(rules, d.everywhere...)
	}
	return rules
}

func differs(path, helm, pawl string) rule { return rule{path: path, helm: helm, pawl: pawl} }

// onlyHelmHas and onlyPawlHas cover a whole object or record.
func onlyHelmHas(path string) rule { return differs(path+"/*", "*", absent) }
func onlyPawlHas(path string) rule { return differs(path+"/*", absent, "*") }

func against(cli *helmCLI, rules ...rule) []rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].only = cli
	}
	return rules
}

// statusDiffers covers the two places in which a record has its status.
func statusDiffers(revision, helm, pawl string) rule {
	return differs("revision "+revision+"/*/status", helm, pawl)
}

// onlyPawlFailsIn covers a revision that Helm has deployed, with the history on each side.
func onlyPawlFailsIn(revision, verb, helm, pawl string) []rule {
	return []rule{
		onlyPawlFails, differs("history", helm, pawl), statusDiffers(revision, "deployed", "failed"),
		differs("revision "+revision+"/info/description", verb+" complete", "* failed"),
		differs("revision "+revision+"/info/cause", absent, "*"),
	}
}

func install(chart ...h.Files) step {
	return step{name: "install", chart: chart, options: one, want: facts{"history": "1 deployed"}}
}

var (
	onlyHelmFails = differs("outcome", "failed", "succeeded")
	onlyPawlFails = differs("outcome", "succeeded", "failed")

	widgetCRD   = h.Files{"crds/widgets.yaml": h.CRD(widgetGroup, "v1", "size")}
	failingHook = h.Pod("verify", h.Hook("post-install,post-upgrade"))

	nullLine    = regexp.MustCompile(`(?m)^ *\S+: null\n`)
	webhookLine = regexp.MustCompile(`(?m)^(Mutating|Validating)WebhookConfiguration .*\n`)
)

var differences = []difference{
	{topic: "Marks on records", everywhere: []rule{
		onlyPawlHas("revision */labels/pawl.dev"), onlyPawlHas("revision */annotations/pawl.dev"),
	}},
	{topic: "Marks on hooks and Jobs", everywhere: []rule{
		differs("live */metadata/labels/pawl.dev/operation", absent, "*"),
		differs("live */metadata/annotations/pawl.dev/run", absent, "*"),
		differs("live */managers/pawl", absent, "Update"),
	}},
	{topic: "Mark on crds/", everywhere: []rule{differs("live */metadata/annotations/pawl.dev/crds", absent, "*")}},
	{topic: "Mark on created objects", everywhere: []rule{
		differs("live */metadata/annotations/pawl.dev/created-under", absent, "*"),
	}},
	{topic: "Mark after a failed revision", everywhere: []rule{differs("live */managers/pawl-fence", absent, "Update")}},
	{topic: "Secret values in a record", everywhere: []rule{
		onlyPawlHas("revision */pawl_secrets"), onlyPawlHas("revision */pawl_trace"),
	}},
	{topic: "Cause of a failure", everywhere: []rule{
		{path: "revision */info/cause", helm: "*", pawl: "*", when: func(d delta) bool {
			return d.helm != absent && d.pawl != absent
		}},
	}},
	{topic: "Server-side apply", everywhere: against(helm3,
		differs("live */managers/helm", "Update", "Apply"),
		differs("revision */apply_method", absent, "ssa"),
	)},
	{topic: "Record format", everywhere: against(helm3,
		differs("revision */chart/*modtime", absent, "*"),
		rule{path: "revision */manifest/*/text", helm: "*", pawl: "*", when: func(d delta) bool {
			return strings.TrimSpace(d.helm) == strings.TrimSpace(d.pawl)
		}},
	)},
	{topic: "Order of webhook configurations", everywhere: against(helm3,
		rule{path: "revision */manifest_order", helm: "*", pawl: "*", when: func(d delta) bool {
			return webhookLine.ReplaceAllString(d.helm, "") == webhookLine.ReplaceAllString(d.pawl, "")
		}},
	)},
	{topic: "null among a chart's defaults", everywhere: against(helm3,
		differs("revision */manifest/*/fields/*", "null", absent),
		rule{path: "revision */manifest/*/text", helm: "*: null*", pawl: "*", when: func(d delta) bool {
			return strings.TrimSpace(nullLine.ReplaceAllString(d.helm, "")) ==
				strings.TrimSpace(nullLine.ReplaceAllString(d.pawl, ""))
		}},
	)},
	{topic: "rollback_revision", everywhere: []rule{differs("revision */info/rollback_revision", absent, "*")}},

	{topic: "Hook results", steps: scenario{
		install(settings, h.Pod("drain", h.Hook("pre-delete"))),
		{name: "fail a pre-delete hook", uninstall: true, failing: "drain",
			want: facts{"outcome": "failed", "history": "1 uninstalling"}, differs: []rule{
				differs("revision 1/hooks/0/last_run/phase", "Running", ""),
				differs("revision 1/hooks/0/last_run/started_at", "set", absent),
				differs("revision 1/hooks/0/delete_policies/0", "before-hook-creation", absent),
			}},
	}},
	{topic: "Leftover hook", steps: scenario{
		install(h.Job("migrate", deletedOn("hook-failed"))),
		{name: "upgrade", options: two, want: facts{"history": "1 superseded, 2 deployed"}, differs: slices.Concat([]rule{
			differs("starts", "", "migrate"),
			differs("order", "", "delete Job migrate, create Job migrate"),
		}, against(helm3,
			onlyHelmFails, differs("history", "1 deployed, 2 failed", "*"),
			statusDiffers("1", "deployed", "superseded"), statusDiffers("2", "failed", "deployed"),
			differs("revision 2/info/description", "* failed", "Upgrade complete"),
			differs("revision 2/info/cause", "*already exists*", absent),
			differs("revision 2/hooks/0/last_run/phase", "Failed", "Succeeded"),
		))},
	}},
	{topic: "Clean-up after a failed hook", steps: scenario{{
		name: "fail the last hook", failing: "c",
		chart: []h.Files{h.ConfigMap("a", deletedOn("hook-succeeded")...),
			h.ConfigMap("b", deletedOn("hook-succeeded")...), h.Pod("c", deletedOn("hook-failed"))},
		differs: []rule{differs("order", "*delete Pod c, delete ConfigMap a, delete ConfigMap b",
			"*delete Pod c, delete ConfigMap b, delete ConfigMap a")},
	}}},
	{topic: "Failed test", steps: scenario{{
		name: "fail a test", chart: []h.Files{h.Pod("probe", h.Hook("test"))}, options: options{test: true}, failing: "probe",
		differs: []rule{
			differs("history", "1 deployed", "1 failed"), statusDiffers("1", "deployed", "failed"),
			differs("revision 1/info/description", "Install complete", "* failed"),
			differs("revision 1/info/cause", absent, "test hook *"),
		},
	}}},
	{topic: "Failed post-delete hook", steps: scenario{
		install(settings, h.Pod("farewell", h.Hook("post-delete"))),
		{name: "uninstall", uninstall: true, failing: "farewell", want: facts{"history": ""}, differs: []rule{onlyHelmFails}},
	}},
	{topic: "Failed rollback hook", steps: scenario{
		install(h.Pod("move", h.Hook("pre-upgrade,pre-rollback"))),
		{name: "fail an upgrade and its rollback",
			options: options{values: "value: two", rollBack: true}, failing: "move", differs: []rule{
				differs("history", "1 deployed, 2 failed, 3 pending-rollback", "1 deployed, 2 failed, 3 failed"),
				statusDiffers("3", "pending-rollback", "failed"),
				differs("revision 3/info/description", "Rollback to 1", `Rollback "web" failed`),
				differs("revision 3/info/cause", absent, "pre-rollback hook *"),
				differs("revision 3/hooks/0/last_run/phase", "Running", "Failed"),
				differs("revision 3/hooks/0/last_run/completed_at", absent, "set"),
			}},
	}},
	{topic: "Install after a failed install", steps: scenario{
		{name: "fail an install",
			chart: []h.Files{h.Pod("seed", h.Hook("pre-install")), h.Pod("verify", h.Hook("post-install"))}, failing: "verify"},
		{name: "try again", options: two, want: facts{"outcome": "succeeded"}, differs: []rule{
			differs("starts", "", "verify"), differs("order", "", "delete Pod verify, create Pod verify"),
			differs("revision 2/info/description", "Upgrade complete", "Install complete"),
			differs("revision 2/hooks/*/last_run/*", "*", "*"),
			differs("revision 2/hooks/*/delete_policies/0", absent, "before-hook-creation"),
			differs("history", "1 superseded, 2 deployed", "1 failed, 2 deployed"), statusDiffers("1", "superseded", "failed"),
		}},
	}},
	{topic: "Rollback of a failed install", steps: scenario{{
		name: "fail an install", chart: []h.Files{h.Claim("data"), failingHook},
		options: options{rollBack: true}, failing: "verify",
		differs: []rule{
			differs("history", "", "1 failed"), onlyPawlHas("revision 1"), onlyPawlHas("live PersistentVolumeClaim data"),
		},
	}}},
	{topic: "Data that is dropped", steps: scenario{
		install(settings, h.Claim("data")),
		{name: "drop the claim", chart: []h.Files{settings}, options: two, differs: []rule{
			onlyPawlHas("live PersistentVolumeClaim data"),
		}},
		{name: "drop it with consent", options: options{values: "value: three", deleteData: true}, want: facts{
			"live PersistentVolumeClaim data/kind": absent,
		}},
	}},
	{topic: "Data in a rollback", steps: scenario{
		install(settings),
		{
			name: "add a claim, fail and roll back", chart: []h.Files{settings, h.Claim("data"), failingHook},
			options: options{rollBack: true}, failing: "verify",
			differs: []rule{onlyPawlHas("live PersistentVolumeClaim data")},
		},
	}},
	{topic: "Failed Job in the manifest", steps: scenario{
		install(settings),
		{name: "fail a Job", chart: []h.Files{settings, h.Job("seed", nil)},
			options: options{waitForJobs: true, waitFails: true}, failing: "seed"},
		{name: "try again", options: options{values: "value: two", waitForJobs: true, waitFails: true}, differs: []rule{
			onlyHelmFails, differs("starts", "", "seed"),
			differs("history", "1 deployed, 2 failed, 3 failed", "1 superseded, 2 failed, 3 deployed"),
			statusDiffers("1", "deployed", "superseded"), statusDiffers("3", "failed", "deployed"),
			differs("revision 3/info/description", "* failed", "Upgrade complete"), differs("revision 3/info/cause", "*", absent),
		}},
	}},
	{topic: "Objects of a failed revision", steps: scenario{
		install(settings),
		{name: "add an object and fail",
			chart: []h.Files{settings, h.ConfigMap("added"), failingHook}, options: one, failing: "verify"},
		{name: "drop it", chart: []h.Files{settings}, options: two, differs: []rule{onlyHelmHas("live ConfigMap added")}},
	}},
	{topic: "Object given to another release", steps: scenario{
		install(settings, h.ConfigMap("moved")),
		{
			name: "drop it", kubectl: "annotate --overwrite configmap moved meta.helm.sh/release-name=other",
			chart: []h.Files{settings}, options: two,
			differs: []rule{onlyPawlHas("live ConfigMap moved")},
		},
	}},
	{topic: "keep on a live object", steps: scenario{
		install(settings),
		{name: "uninstall", kubectl: "annotate configmap settings helm.sh/resource-policy=keep", uninstall: true,
			differs: []rule{onlyPawlHas("live ConfigMap settings")}},
	}},
	{topic: "crds/ on upgrade", steps: scenario{
		install(settings, h.Files{"crds/widgets.yaml": h.CRD(widgetGroup, "v1", "size")}),
		{name: "add a field", chart: []h.Files{
			settings, {"crds/widgets.yaml": h.CRD(widgetGroup, "v1", "size", "shape")},
		}, differs: []rule{
			differs("live CustomResourceDefinition */properties/shape/type", absent, "string"),
		}},
	}},
	{topic: "CRD that would lose a field", steps: scenario{
		install(h.Files{"widgets.yaml": h.CRD(widgetGroup, "v1", "size")}),
		{name: "drop a field in use", kubectl: "create --filename=-\n" + widget("foreign"),
			chart: []h.Files{{"widgets.yaml": h.CRD(widgetGroup, "v1")}}, differs: []rule{
				onlyPawlFails, differs("history", "1 superseded, 2 deployed", "1 deployed"),
				statusDiffers("1", "superseded", "deployed"), onlyHelmHas("revision 2"),
				differs("live CustomResourceDefinition */properties/spec/properties*", "*", "*"),
				differs("live Widget foreign/spec*", "*", "*"),
			}},
	}},
	{topic: "CRD in use", steps: scenario{
		install(h.Files{"widgets.yaml": h.CRD(widgetGroup, "v1", "size")}),
		{name: "uninstall", kubectl: "create --filename=-\n" + widget("foreign"), uninstall: true, differs: []rule{
			onlyPawlFails, differs("history", "", "1 uninstalling"), onlyPawlHas("revision 1"),
			onlyPawlHas("live CustomResourceDefinition *"), onlyPawlHas("live Widget foreign"),
		}},
	}},
	{topic: "Change that would be refused", steps: scenario{
		install(h.Claim("data")),
		{name: "change an immutable field", options: options{values: "access: ReadWriteMany"},
			want: facts{"outcome": "failed"}, differs: []rule{
				differs("history", "1 deployed, 2 failed", "1 deployed"), onlyHelmHas("revision 2"),
			}},
	}},
	{topic: "Field that someone else changed", steps: scenario{
		install(settings),
		{name: "upgrade", kubectl: `patch configmap settings --patch={"data":{"value":"edited"}}`,
			options: two, differs: against(helm4,
				onlyHelmFails, differs("live ConfigMap settings/data/value", "edited", "two"),
				differs("live ConfigMap settings/managers/kubectl-patch", "Update", absent),
				differs("history", "1 deployed, 2 failed", "1 superseded, 2 deployed"),
				statusDiffers("1", "deployed", "superseded"), statusDiffers("2", "failed", "deployed"),
				differs("revision 2/info/description", "* failed", "Upgrade complete"),
				differs("revision 2/info/cause", "*conflict*", absent),
			)},
	}},
	{topic: "Readiness", steps: scenario{{
		name: "install a Pod that fails", chart: []h.Files{h.Pod("seed", nil)}, failing: "seed",
		options: options{waitFails: true}, want: facts{"outcome": "failed"},
		differs: against(helm4, onlyPawlFailsIn("1", "Install", "1 deployed", "1 failed")...),
	}}},
	{topic: "Order of deletes", steps: scenario{
		install(widgetCRD, h.Deployment("operator"), h.Files{
			"widget.yaml": `{apiVersion: NAMESPACE.test/v1, kind: Widget,
  metadata: {name: held, finalizers: [` + lastingFinalizer + `]}}`,
			"binding.yaml": `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: default}]}`,
		}),
		{name: "drop the operator and its object", chart: []h.Files{widgetCRD, settings}, options: options{timeout: "1s"},
			differs: append(onlyPawlFailsIn("2", "Upgrade", "1 superseded, 2 deployed", "1 deployed, 2 failed"),
				statusDiffers("1", "superseded", "deployed"), onlyPawlHas("live Deployment operator"))},
	}},
	{topic: "replicas under an autoscaler", steps: scenario{
		install(h.Deployment("engine", "replicas: {{ .Values.replicas | default 1 }}"),
			h.Files{"autoscaler.yaml": `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: engine}
spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: engine}}
`}),
		{name: "change replicas", options: options{values: "replicas: 2"}, differs: []rule{
			differs("live Deployment engine/spec/replicas", "2", "1"),
		}},
	}},
	{topic: "Duplicate env entry", steps: scenario{{
		name: "install",
		chart: []h.Files{{"pod.yaml": `apiVersion: v1
kind: Pod
metadata: {name: twice}
spec: {containers: [{name: main, image: server, env: [{name: MODE, value: a}, {name: MODE, value: b}]}]}
`}},
		differs: slices.Concat(
			against(helm3, differs("live Pod twice/spec/containers/0/env/0/value", "a", "b"),
				onlyHelmHas("live Pod twice/spec/containers/0/env/1")),
			against(helm4, onlyHelmFails, onlyPawlHas("live Pod twice"), differs("starts", "", "twice"),
				differs("history", "1 failed", "1 deployed"), statusDiffers("1", "failed", "deployed"),
				differs("revision 1/info/description", "* failed", "Install complete"),
				differs("revision 1/info/cause", "*duplicate entries*", absent)),
		),
	}}},
}
