package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func publishWithEveryHook(e *h.Env, more ...h.Files) (archive string) {
	return e.Publish("1.0.0", append(more, h.ConfigMap("settings"), h.Job("setup", h.Hook("pre-install")),
		h.Job("migrate", h.Hook("pre-upgrade")), h.Job("backup", h.Hook("pre-delete")))...)
}

func uidOfSettings(e *h.Env) types.UID {
	e.T.Helper()
	settings := h.Read[corev1.ConfigMap](e, "settings")
	h.Want(e, "the ConfigMap exists", settings != nil, true)
	return settings.UID
}

func TestRenamedReleaseIsTakenOverWithNoRevision(t *testing.T) {
	const renamed = "releaseName: web"
	for order, rename := range map[string]func(*h.Env, *h.Controller, *h.Release) *h.Release{
		"created first": func(e *h.Env, _ *h.Controller, old *h.Release) *h.Release {
			successor := e.Declare("site", renamed)
			successor.AwaitStalled("ReleaseConflict")
			old.Delete()
			return successor
		},
		"deleted first": func(e *h.Env, _ *h.Controller, old *h.Release) *h.Release {
			old.Delete().Await("the deletion to be seen", func(object *v1alpha1.Release) bool {
				return object == nil || h.Current(object, v1alpha1.ConditionReady) != nil
			})
			return e.Declare("site", renamed)
		},
		"while Pawl is down": func(e *h.Env, controller *h.Controller, old *h.Release) *h.Release {
			controller.Kill()
			old.Delete()
			defer e.StartController("--workers=1", h.RealRenameWindow)
			return e.Declare("site", renamed)
		},
		"to another namespace": func(e *h.Env, _ *h.Controller, old *h.Release) *h.Release {
			team := e.Namespace + "-team"
			e.CreateNamespace(team)
			e.Kubectl("", "create", "rolebinding", "team", "--clusterrole=admin", "--serviceaccount="+team+":default")
			defer old.Delete()
			return e.DeclareIn(team, "web", "targetNamespace: "+e.Namespace)
		},
	} {
		t.Run(order, func(t *testing.T) {
			e, controller := start(t, h.RealRenameWindow)
			publishWithEveryHook(e)
			old := e.Declare("web", "").AwaitReady()
			before := uidOfSettings(e)
			successor := rename(e, controller, old)
			old.AwaitGone()
			successor.AwaitReady()
			e.WantStarted("setup")
			old.WantHistory("1 deployed")
			h.Want(e, "the ConfigMap's UID", uidOfSettings(e), before)
			successor.Edit("values: {value: two}").AwaitRevision(2)
		})
	}
}

func TestRenameInMidUpgradeCarriesOnInTheSameRevision(t *testing.T) {
	e, _ := start(t, h.RealRenameWindow)
	publishWithEveryHook(e)
	old := e.Declare("web", "").AwaitReady()
	finish := hold(e, "migrate")
	old.Edit("values: {value: two}")
	e.AwaitStart("migrate", 1)
	successor := e.Declare("site", "{releaseName: web, values: {value: two}}")
	old.Delete()
	e.WantText(successor.AwaitEvent("Adopted"), "revision 2")
	finish()
	old.AwaitGone()
	successor.AwaitReady()
	old.WantHistory("1 superseded, 2 deployed")
	e.WantStarted("setup migrate")
}

func TestRenameKeepsTheInventoryAndAPersonsRevision(t *testing.T) {
	e, _ := start(t, h.RealRenameWindow)
	chart := publishWithEveryHook(e,
		h.Files{"extra.yaml": `{{ if not .Values.value }}{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}{{ end }}`})
	old := e.Declare("web", "").AwaitReady()
	e.Helm("upgrade", "web", chart, "--no-hooks", "--set=value=by-hand")
	old.AwaitCondition("Drifted", "ForeignRevision")
	successor := e.Declare("site", "releaseName: web")
	old.Delete().AwaitGone()
	e.WantText(successor.AwaitReady().Get().Annotations["pawl.dev/inventory"], "ConfigMap//extra")
	old.WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the value", e.Value("settings"), "by-hand")
}

func TestParentThatRenamesItsChildKeepsTheChildsRelease(t *testing.T) {
	e, _ := start(t, h.RealRenameWindow)
	publishWithEveryHook(e)
	e.Publish("2.0.0", h.Files{"child.yaml": `
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: {{ .Values.child }}, labels: {` + h.ShardLabel + `: {{ .Release.Namespace }}}}
spec: {releaseName: web, chart: {repo: "` + e.Repo.URL + `", name: app, version: 1.0.0}}
`})
	parent := e.Declare("parent", "{chart: {version: 2.0.0}, values: {child: web}}").AwaitReady()
	old := e.Release("web").AwaitReady()
	before := uidOfSettings(e)
	parent.Edit("values: {child: site}")
	old.AwaitGone()
	e.Release("site").AwaitReady()
	e.WantStarted("setup")
	h.Want(e, "the ConfigMap's UID", uidOfSettings(e), before)
	parent.AwaitReady().WantHistory("1 superseded, 2 deployed")
}

func TestTenantWithoutRightsNeitherInheritsNorDelaysAnUninstall(t *testing.T) {
	e, _ := start(t, h.RealRenameWindow)
	publishWithEveryHook(e)
	web := e.Declare("web", "").AwaitReady()
	team := e.Namespace + "-team"
	e.CreateNamespace(team)
	e.Kubectl("", "create", "role", "reader", "--verb=get,list", "--resource=secrets")
	e.Kubectl("", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount="+team+":default")
	tenant := e.DeclareIn(team, "web", "targetNamespace: "+e.Namespace)
	tenant.AwaitStalled("ReleaseConflict")
	web.Delete().AwaitGone()
	web.WantHistory("")
	e.WantStarted("setup backup")
	h.Want(e, "the tenant adopted it", strings.Contains(strings.Join(tenant.Events(), "\n"), "Adopted"), false)
}
