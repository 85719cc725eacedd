package sourcetest

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// DefaultBranch is where a Git repository's HEAD points.
const DefaultBranch = "main"

const (
	deleted    = "\x00deleted"
	submodule  = "\x00submodule"
	linkPrefix = "\x00link "
)

// Deleted is content that removes that file or folder.
func Deleted() string { return deleted }

// Submodule is content that makes a file a submodule.
func Submodule() string { return submodule }

// Link is content that makes a file a symbolic link.
func Link(target string) string { return linkPrefix + target }

// Git is a repository that the real git program serves. It is safe for concurrent use.
type Git struct {
	// URL is http://127.0.0.1:PORT/repo.git.
	URL string

	t       testing.TB
	program string
	dir     string
	// writing keeps a commit from reading a tip that another is about to move.
	writing sync.Mutex
	commits int

	access
	listings, fetches atomic.Int64
}

// NewGit starts an empty repository, over plain HTTP.
func NewGit(t testing.TB) *Git {
	t.Helper()
	program, err := exec.LookPath("git")
	if err != nil {
		t.Fatalf("this test needs git: %v", err)
	}
	g := &Git{t: t, program: program, dir: filepath.Join(t.TempDir(), "repo.git")}
	g.Run("", "init", "--quiet", "--bare", "--template=", "--initial-branch="+DefaultBranch)
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	g.URL = server.URL + "/repo.git"
	return g
}

// ServeTLS also serves the repository over HTTPS, and returns its address and the PEM authority to trust.
func (g *Git) ServeTLS() (url string, ca []byte) {
	server := httptest.NewUnstartedServer(g)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	g.t.Cleanup(server.Close)
	return server.URL + "/repo.git", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Commit changes files on the default branch, leaves the others, and returns the commit.
func (g *Git) Commit(files map[string]string) string {
	g.t.Helper()
	return g.CommitTo(DefaultBranch, files)
}

// CommitTo is Commit for any branch. A new one starts empty, unless Reset made it.
func (g *Git) CommitTo(branch string, files map[string]string) string {
	g.t.Helper()
	g.writing.Lock()
	defer g.writing.Unlock()
	g.commits++
	ref := "refs/heads/" + branch
	var script strings.Builder
	fmt.Fprintf(&script,
		"commit %s\nmark :1\ncommitter test <test@example.com> %d +0000\ndata 6\nchange\n", ref, 1_700_000_000+g.commits)
	if tip := g.Run("", "for-each-ref", "--format=%(objectname)", ref); tip != "" {
		fmt.Fprintf(&script, "from %s\n", tip)
	}
	for name, content := range files {
		if content == deleted {
			fmt.Fprintf(&script, "D %s\n", name)
		}
	}
	for name, content := range files {
		if target, isLink := strings.CutPrefix(content, linkPrefix); isLink {
			fmt.Fprintf(&script, "M 120000 inline %s\ndata %d\n%s\n", name, len(target), target)
		} else if content == submodule {
			fmt.Fprintf(&script, "M 160000 %s %s\n", strings.Repeat("a", 40), name)
		} else if content != deleted {
			fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", name, len(content), content)
		}
	}
	return g.Run(script.String()+"\nget-mark :1\n", "fast-import", "--quiet")
}

// Reset points a branch at any commit, as a force-push does, or creates it.
func (g *Git) Reset(branch, commit string) {
	g.t.Helper()
	g.Run("", "update-ref", "refs/heads/"+branch, commit)
}

// Tag creates or moves an annotated tag.
func (g *Git) Tag(name, commit string) {
	g.t.Helper()
	g.Run("", "-c", "user.name=test", "-c", "user.email=test@example.com", "tag", "--force", "--message="+name, name, commit)
}

// Run runs git in the bare repository, and returns its trimmed output.
func (g *Git) Run(stdin string, args ...string) string {
	g.t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(g.program, args...)
	command.Dir = filepath.Dir(g.dir)
	command.Env, command.Stdin, command.Stderr = append(gitEnvironment(), "GIT_DIR="+g.dir), strings.NewReader(stdin), &stderr
	output, err := command.Output()
	if err != nil {
		g.t.Fatalf("git %s: %v: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// gitEnvironment keeps the user's configuration out.
func gitEnvironment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
}

// Listings counts how often the references have been listed. Each fetch begins with that too.
func (g *Git) Listings() int { return int(g.listings.Load()) }

// Fetches counts how often objects have been asked for.
func (g *Git) Fetches() int { return int(g.fetches.Load()) }

// ServeHTTP lets a test put the repository behind a server of its own, at /repo.git.
func (g *Git) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if g.refuse(w, request, "git") {
		return
	}
	if request.Method == http.MethodPost {
		g.fetches.Add(1)
	} else {
		g.listings.Add(1)
	}
	backend := cgi.Handler{
		Path: g.program, Args: []string{"http-backend"}, Stderr: io.Discard, Logger: log.New(io.Discard, "", 0),
		Env: append(gitEnvironment(), "GIT_PROJECT_ROOT="+filepath.Dir(g.dir), "GIT_HTTP_EXPORT_ALL=1"),
	}
	backend.ServeHTTP(w, request)
}
