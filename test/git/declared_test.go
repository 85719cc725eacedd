package git

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestChangeOfValuesDoesNotMoveAnUnlockedDependency(t *testing.T) {
	e, controller, g := start(t)
	publish := func(version string) { e.Publish(version, h.Files{"a.yaml": configMap("dependency", version)}) }
	publish("1.0.0")
	chart := chartWith("one")
	chart["Chart.yaml"] = fmt.Sprintf(`{apiVersion: v2, name: web, version: 1.0.0,
  dependencies: [{name: app, version: 1.x, repository: %q}]}`, e.Repo.URL)
	g.Commit(chart)
	web := hold(e, "web", g.URL, "").AwaitReady()
	controller.Kill()
	publish("1.1.0")
	e.StartController()
	web.Edit("values: {value: edited}").AwaitReady()
	h.Want(e, "after the edit", e.Value("web")+" "+e.Value("dependency"), "oneedited 1.0.0")

	commit := g.Commit(files{"values.yaml": "more: true"})
	awaitCommit(web.Annotate(v1alpha1.RefreshAnnotation, "1"), commit)
	h.Want(e, "after a commit", e.Value("dependency"), "1.1.0")
}

func TestLFSPointerThatATemplateCanReadIsRefused(t *testing.T) {
	e, _, g := start(t)
	chart := chartWith("one")
	chart["logo.png"] = "version https://git-lfs.example/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 12\n"
	g.Commit(chart)
	web := hold(e, "web", g.URL, "").AwaitReady()
	commit := g.Commit(chartWith("{{ .Files.Get `logo.png` | sha256sum }}"))
	refused := web.Annotate(v1alpha1.RefreshAnnotation, "1").
		Await("a verdict on the commit", func(object *v1alpha1.Release) bool {
			return object.Status.Chart.Commit == commit || h.Current(object, v1alpha1.ConditionReady).Status == "False"
		})
	e.WantText(h.Current(refused, v1alpha1.ConditionReady).Message, "logo.png is a Git LFS pointer")
	web.WantHistory(one)
}
