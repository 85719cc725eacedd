package git

import (
	"fmt"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestOneCommitReachesADependencyFirst(t *testing.T) {
	e, _, g := start(t)
	both := func(value string) string {
		return g.Commit(files{"db/a.yaml": configMap("db", value), "web/a.yaml": configMap("web", value)})
	}
	first := both("one")
	db := hold(e, "db", g.URL, "path: db")
	web := e.Declare("web", fmt.Sprintf("dependsOn: [{name: db}]\nchart: {interval: 1h, git: {url: %q, path: web}}", g.URL))
	awaitCommit(web, first)

	second := both("two")
	web.Annotate(v1alpha1.RefreshAnnotation, "1").
		AwaitMessage(fmt.Sprintf("Release db, which is at commit %.12s and must first take %.12s", first, second))
	web.WantHistory(one)

	// The dependency passes over the commit that is waited for, and the next does not change it.
	third := g.Commit(files{"web/a.yaml": configMap("web", "three")})
	db.Annotate(v1alpha1.RefreshAnnotation, "1")
	awaitCommit(web, third).AwaitHistory(two)

	// A change that is not from a commit waits for none.
	fourth := both("four")
	awaitCommit(db.Annotate(v1alpha1.RefreshAnnotation, "2"), fourth)
	web.Annotate(v1alpha1.ForceAnnotation, "again").AwaitRevision(3)
	h.Want(e, "the value", e.Value("web"), "three")
}
