// Package install tests each way to install Pawl, the README's quick start and the examples.
package install

import (
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

const (
	checkout  = "../.."
	namespace = "pawl-system"
)

func TestMain(m *testing.M) {
	// The README's commands use bin/. Building it first keeps them from doing so all at once.
	if output, err := exec.Command("make", "-C", checkout, "build").CombinedOutput(); err != nil {
		log.Fatalf("make build: %v\n%s", err, output)
	}
	h.Main(m)
}

// TestInstallations take turns, because each has a controller that serves the whole cluster.
func TestInstallations(t *testing.T) {
	t.Parallel()
	t.Run("QuickStart", testQuickStart)
	t.Run("Chart", testPawlUpgradesItsOwnChart)
	t.Run("ArchiveManifestsAndExamples", testExamplesRunOnTheArchiveAndItsManifests)
}

// inPawlSystem returns an Env for the namespace that Pawl is installed in.
func inPawlSystem(t *testing.T) *h.Env {
	e := &h.Env{T: t, Namespace: namespace, Repo: sourcetest.NewRepository(t)}
	if !e.Get(e.Key(namespace), &corev1.Namespace{}) {
		e.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	}
	return e
}

// kubectl runs with no default namespace, as a user's would.
func kubectl(e *h.Env, stdin string, args ...string) string {
	e.T.Helper()
	output, err := h.Run(stdin, h.Cluster.Tools.Kubectl, args...)
	e.Must(err)
	return output
}

func read(e *h.Env, name string) string {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, name))
	e.Must(err)
	return string(text)
}

// readFolder returns the files in a folder of the checkout, by their paths in it.
func readFolder(e *h.Env, folder string) map[string]string {
	e.T.Helper()
	files := map[string]string{}
	e.Must(fs.WalkDir(os.DirFS(filepath.Join(checkout, folder)), ".", func(name string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			files[name] = read(e, path.Join(folder, name))
		}
		return err
	}))
	return files
}
