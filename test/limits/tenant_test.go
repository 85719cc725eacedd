package limits

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

// tenant is an untrusted namespace whose account, deployer, has the Role that the manual gives.
type tenant struct {
	// Env is the test's own, with the tenant's namespace in place of the trusted one.
	*h.Env
	host *h.Env
}

var exampleRole = regexp.MustCompile("(?s)```yaml\n(apiVersion: v1\nkind: ServiceAccount.*?)```")

func newTenant(e *h.Env, name string) tenant {
	e.T.Helper()
	own := *e
	own.Namespace += "-" + name
	e.CreateNamespace(own.Namespace)
	manual, err := os.ReadFile("../../docs/reference/security.md")
	e.Must(err)
	example := exampleRole.FindSubmatch(manual)
	h.Want(e, "the manual has an example Role", example != nil, true)
	own.Kubectl(string(example[1]), "create", "-f", "-")
	t := tenant{Env: &own, host: e}
	t.awaitRights(true)
	return t
}

func (t tenant) user() string { return "system:serviceaccount:" + t.Namespace + ":deployer" }

// awaitRights waits until the API server has noticed that the Role was granted or withdrawn.
func (t tenant) awaitRights(granted bool) {
	t.T.Helper()
	t.Eventually("a change of rights", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               t.user(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: t.Namespace, Verb: "create", Resource: "secrets"},
		}}
		t.Create(review)
		return review.Status.Allowed == granted
	})
}

// declare creates a Release that acts as deployer. Each of fields is "name: value".
func (t tenant) declare(name string, fields ...string) *h.Release {
	t.T.Helper()
	return t.host.DeclareIn(t.Namespace, name, strings.Join(append(fields, "serviceAccountName: deployer"), "\n"))
}

// wantRefusal waits for a message that names the account and the remedy, and checks what it says was refused.
func (t tenant) wantRefusal(release *h.Release, refused ...string) {
	t.T.Helper()
	ready := release.AwaitMessage(fmt.Sprintf("this release acts as service account %s/deployer", t.Namespace))
	t.WantText(ready.Message, append(refused, "grant it that with a RoleBinding", "serviceAccountName")...)
}
