package e2e

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// widgets is one test's CRD, which has the field size and perhaps more.
type widgets struct {
	*h.Env
	group string
}

func startWithWidgets(t *testing.T) (widgets, *h.Controller) {
	t.Helper()
	e, controller := start(t)
	return widgets{e, e.Namespace + ".example"}, controller
}

// The places in which a chart can have a CRD.
const inCRDs, inSubchart, inTemplates, asHook = "crds", "subchart", "templates", "hook"

func (w widgets) crd(fields ...string) string { return h.CRD(w.group, "v1", append(fields, "size")...) }

func (w widgets) in(place string, fields ...string) h.Files {
	files, text := h.ConfigMap("settings"), w.crd(fields...)
	switch place {
	case inCRDs:
		files["crds/widgets.yaml"] = text
	case inSubchart:
		files["charts/types/Chart.yaml"] = "{apiVersion: v2, name: types, version: 1.0.0}"
		files["charts/types/crds/widgets.yaml"] = text
	case asHook:
		text = strings.Replace(text, "metadata: {",
			`metadata: {annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-rollback"}, `, 1)
		fallthrough
	default:
		files["widgets.yaml"] = text
	}
	return files
}

func (w widgets) applyByHand(fields ...string) {
	w.Kubectl(w.crd(fields...), "apply", "--server-side", "--force-conflicts", "-f", "-")
}

// store creates a user's object, once the API server serves its fields.
func (w widgets) store(spec string) {
	w.Eventually("the schema", func() bool {
		_, err := h.Run(fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, metadata: {name: users, namespace: %s}, spec: {%s}}",
			w.group, w.Namespace, spec),
			h.Cluster.Tools.Kubectl, "create", "-f", "-")
		return err == nil
	})
}

func (w widgets) get(path string) string {
	return w.Kubectl("", "get", "crd/widgets."+w.group, "-o=jsonpath="+path)
}

func (w widgets) wantFields(want string) {
	w.T.Helper()
	const fields = "(index .spec.versions 0).schema.openAPIV3Schema.properties.spec.properties"
	got := w.Kubectl("", "get", "crd/widgets."+w.group, "-o=go-template={{range $name, $_ := "+fields+"}}{{$name}} {{end}}")
	h.Want(w.Env, "the CRD's fields", got, want+" ")
}

// verdict waits until the present generation is Ready or has failed, and returns the reason and the message.
func verdict(release *h.Release) string {
	ready := h.Current(release.Await("a verdict", func(object *v1alpha1.Release) bool {
		ready := h.Current(object, v1alpha1.ConditionReady)
		return ready != nil && ready.Status != "Unknown"
	}), v1alpha1.ConditionReady)
	return ready.Reason + ": " + ready.Message
}

func inEachPlace(t *testing.T, places []string, test func(w widgets, controller *h.Controller, place string)) {
	t.Parallel()
	for _, place := range places {
		t.Run(place, func(t *testing.T) {
			w, controller := startWithWidgets(t)
			test(w, controller, place)
		})
	}
}

func TestAnothersCRDIsLeftUntilThereIsConsent(t *testing.T) {
	inEachPlace(t, []string{inCRDs, asHook}, func(w widgets, _ *h.Controller, place string) {
		w.Helm("install", "operator", w.Publish("2.0.0", h.Files{"widgets.yaml": w.crd("colour")}))
		w.store("size: small, colour: red")
		w.Publish("1.0.0", w.in(place))
		web := w.Declare("web", "")
		w.WantText(verdict(web), "Deployed", "CRD widgets."+w.group+" differs", "takeOwnership")
		w.wantFields("colour size")
		h.Want(w.Env, "its owner", w.get(`{.metadata.annotations.meta\.helm\.sh/release-name}`), "operator")
		w.WantText(verdict(web.Edit("values: {value: second}")), "revision 2", "differs")

		w.WantText(verdict(web.Edit("takeOwnership: true")), "CRDFieldInUse", "spec.colour", "Widget "+w.Namespace+"/users")
		w.Kubectl("", "patch", "widgets."+w.group, "users", "--type=merge", `-p={"spec":{"colour":null}}`)
		h.Want(w.Env, "the verdict", verdict(web.Edit("values: {value: third}")), "Deployed: revision 3 is deployed")
		w.wantFields("size")
	})
}

func TestUnchangedChartLeavesACRDThatWasUpgradedByHand(t *testing.T) {
	inEachPlace(t, []string{inCRDs, inTemplates, asHook}, func(w widgets, controller *h.Controller, place string) {
		w.Publish("1.0.0", w.in(place))
		w.Publish("2.0.0", w.in(place, "colour", "shape"))
		web := w.Declare("web", "").AwaitReady()
		w.applyByHand("colour")
		web.Edit("values: {value: second}").AwaitReady()
		w.wantFields("colour size")
		controller.Kill()
		w.StartController()
		web.Edit("values: {value: third}").AwaitReady()
		w.wantFields("colour size")
		web.Edit("chart: {version: 2.0.0}").AwaitReady()
		w.wantFields("colour shape size")
	})
}

func TestCRDUpdateThatWouldEraseAFieldIsRefused(t *testing.T) {
	inEachPlace(t, []string{inCRDs, inTemplates, asHook}, func(w widgets, _ *h.Controller, place string) {
		w.Publish("1.0.0", w.in(place, "colour", "shape"))
		w.Publish("2.0.0", w.in(place))
		w.Publish("3.0.0", w.in(place, "colour"))
		web := w.Declare("web", "").AwaitReady()
		w.store("colour: red")
		w.WantText(verdict(web.Edit("{chart: {version: 2.0.0}, values: {value: second}}")),
			"CRDFieldInUse", "spec.colour", "Widget "+w.Namespace+"/users")
		web.WantHistory("1 deployed")
		w.wantFields("colour shape size")
		_, err := h.Run("", h.Pawl, "diff", "-n", w.Namespace, "web")
		w.WantText(fmt.Sprint(err), "would erase it from Widget")

		web.Edit("chart: {version: 3.0.0}").AwaitReady()
		w.wantFields("colour size")
	})
}

func TestChartMayDropAFieldFromItsCRDAndItsOwnObjectTogether(t *testing.T) {
	w, _ := startWithWidgets(t)
	own := func(spec string) h.Files {
		return h.Files{"own.yaml": "{apiVersion: " + w.group + "/v1, kind: Widget, metadata: {name: own}, spec: {" + spec + "}}"}
	}
	w.Publish("1.0.0", w.in(inCRDs, "colour"), own("size: small, colour: red"))
	w.Publish("2.0.0", w.in(inCRDs), own("size: small, colour: red"))
	w.Publish("3.0.0", w.in(inCRDs), own("size: large"))
	web := w.Declare("web", "").AwaitReady()
	w.WantText(verdict(web.Edit("chart: {version: 2.0.0}")), "CRDFieldInUse")
	web.Edit("chart: {version: 3.0.0}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	w.wantFields("size")
}

func TestRollbackAndRepairEraseNoField(t *testing.T) {
	inEachPlace(t, []string{inTemplates, asHook}, func(w widgets, _ *h.Controller, place string) {
		w.Publish("1.0.0", w.in(place))
		w.Publish("2.0.0", w.in(place, "colour"))
		web := w.Declare("web", "drift: {mode: Correct}").AwaitReady()
		web.Edit("{chart: {version: 2.0.0}, values: {value: second}}").AwaitReady()
		w.store("colour: red")
		w.Pawl("rollback", "web")
		web.AwaitRevision(3)
		h.Want(w.Env, "the rest", w.Value("settings"), "none")
		w.wantFields("colour size")
		w.WantText(web.AwaitEvent("CRDFieldInUse"), "Widget "+w.Namespace+"/users")
		if place == inTemplates {
			w.applyByHand("colour", "shape")
			web.Await("the refused repair", func(object *v1alpha1.Release) bool {
				drifted := h.Current(object, v1alpha1.ConditionDrifted)
				return drifted != nil && strings.Contains(drifted.Message, "would erase it from Widget")
			})
			w.wantFields("colour shape size")
		}
	})
}

func TestCRDMovesBetweenTemplatesAndCRDs(t *testing.T) {
	inEachPlace(t, []string{"CreateAndUpdate", "Create", "Skip"}, func(w widgets, _ *h.Controller, policy string) {
		w.Helm3("install", "web", w.Publish("1.0.0", w.in(inTemplates)))
		w.Publish("2.0.0", w.in(inCRDs))
		w.Publish("3.0.0", w.in(inTemplates, "colour"))
		web := w.Declare("web", "crds: "+policy).AwaitReady()
		w.store("size: small")
		uid := w.get("{.metadata.uid}")
		w.WantText(verdict(web.Edit("chart: {version: 2.0.0}")), "revision 2 is deployed")
		w.WantText(verdict(web.Edit("chart: {version: 3.0.0}")), "revision 3 is deployed")
		w.wantFields("colour size")

		w.Pawl("rollback", "web")
		web.AwaitRevision(4).Delete().AwaitGone()
		h.Want(w.Env, "the CRD", w.get("{.metadata.uid}{.metadata.deletionTimestamp}"), uid)
		w.Kubectl("", "get", "widgets."+w.group, "users")
	})
}

func TestUnmarkedCRDIsTheReleasesWhileItIsAsDeployed(t *testing.T) {
	inEachPlace(t, []string{inCRDs, inSubchart, asHook}, func(w widgets, _ *h.Controller, place string) {
		w.Helm3("install", "web", w.Publish("1.0.0", w.in(place)))
		w.Publish("2.0.0", w.in(place, "colour"))
		web := w.Declare("web", "").AwaitReady().WantHistory("1 deployed")
		h.Want(w.Env, "the verdict", verdict(web.Edit("chart: {version: 2.0.0}")), "Deployed: revision 2 is deployed")
		w.wantFields("colour size")
	})
}
