package ui

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestOnlyReadsWithTheTokenAndALoopbackHostAreAnswered(t *testing.T) {
	e := prepare(t)
	e.Declare("private", "")
	s := serve(e, "-n", e.Namespace)
	host, port, err := net.SplitHostPort(s.address)
	e.Must(err)
	h.Want(e, "the address", host, "127.0.0.1")
	release := "/api/releases/Release/" + e.Namespace + "/private"
	for name, c := range map[string]struct {
		edit func(*http.Request)
		want int
	}{
		"the token":      {nil, http.StatusOK},
		"localhost":      {func(r *http.Request) { r.Host = "localhost:" + port }, http.StatusOK},
		"no token":       {func(r *http.Request) { r.Header.Del("Authorization") }, http.StatusUnauthorized},
		"an empty token": {func(r *http.Request) { r.Header.Set("Authorization", "Bearer ") }, http.StatusUnauthorized},
		"another token": {func(r *http.Request) {
			r.Header.Set("Authorization", "Bearer "+s.token[1:])
		}, http.StatusUnauthorized},
		"another host":  {func(r *http.Request) { r.Host = "pawl.example:" + port }, http.StatusForbidden},
		"a longer host": {func(r *http.Request) { r.Host = "localhost.example" }, http.StatusForbidden},
		"a write":       {func(r *http.Request) { r.Method = http.MethodDelete }, http.StatusMethodNotAllowed},
	} {
		for _, path := range []string{"/api/stream", release, release + "/diff?from=0&to=0"} {
			status, body := s.ask(path, c.edit)
			if status != c.want || (status != http.StatusOK && strings.Contains(body, "private")) {
				t.Errorf("%s with %s: got %d, want %d: %s", path, name, status, c.want, body)
			}
		}
	}
	for _, path := range []string{
		release + "-not", "/api/releases/Secret/" + e.Namespace + "/private", "/api/releases/Release/default/private",
	} {
		status, _ := s.ask(path, nil)
		h.Want(e, path, status, http.StatusNotFound)
	}
	_, body := s.ask(release+"/diff?from=one&to=2", nil)
	e.WantText(body, "must be the numbers of revisions")

	_, err = h.Run("", h.Pawl, "ui", "-n", e.Namespace, "--port", port)
	e.WantText(fmt.Sprint(err), "exit status 1", "choose another --port")
	_, err = h.Run("", h.Pawl, "ui", "--port=70000")
	e.WantText(fmt.Sprint(err), "exit status 2", "--port must be from 0 to 65535")
	s.stop()
	next := serve(e, "-n", e.Namespace, "--port", port)
	status, _ := s.ask(release, nil)
	h.Want(e, "the status for the last run's token", status, http.StatusUnauthorized)
	h.Want(e, "the address", next.address, s.address)
}

func TestUserOfOneNamespaceSeesItAndIsToldWhatIsMissing(t *testing.T) {
	e := prepare(t)
	e.Declare("mine", "")
	e.CreateNamespace(e.Namespace + "-other")
	e.DeclareIn(e.Namespace+"-other", "theirs", "")
	_, err := h.Run("", h.Pawl, "ui", "--as=tenant")
	e.WantText(fmt.Sprint(err), "exit status 1", "you may not list releases in namespace default; choose another with -n")

	e.Kubectl("", "create", "role", "reader", "--verb=get,list,watch", "--resource=releases.pawl.dev")
	e.Kubectl("", "create", "rolebinding", "reader", "--role=reader", "--user=tenant")
	e.Eventually("the role to hold", func() bool {
		_, err := h.Run("", h.Cluster.Tools.Kubectl, "get", "releases.pawl.dev", "-n", e.Namespace, "--as=tenant")
		return err == nil
	})
	config, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig)
	e.Must(err)
	config.Contexts[config.CurrentContext].Namespace = e.Namespace
	text, err := clientcmd.Write(*config)
	e.Must(err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	e.Must(os.WriteFile(kubeconfig, text, 0o600))

	s := serve(e, "--kubeconfig", kubeconfig, "--as=tenant")
	status, _ := s.ask("/api/releases/Release/"+e.Namespace+"-other/theirs", nil)
	h.Want(e, "the status for another's release", status, http.StatusForbidden)
	p := browse(s)
	p.await(names, "mine")
	p.awaitParts("#notices", "this shows only "+e.Namespace, "you may not list them", "ReleaseSets")
	e.Declare("new", "")
	p.await(names, "mine | new")
	p.visit("#/releases/Release/" + e.Namespace + "/mine")
	p.awaitParts("main", "Pending", "Some of this release cannot be read", "forbidden")
	p.awaitParts(`[aria-label="Keep in mind"]`, "rests on the status alone")

	p.visit("#token=STALE")
	p.awaitParts("main", "This page needs the link that pawl ui printed")
	evaluate[string](p, `location.hash = %q`, "#token="+s.token)
	p.await(names, "mine | new")
	h.Want(e, "the address, without its token", evaluate[string](p, `location.hash`), "#/releases")
}
