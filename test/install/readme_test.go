package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/devcluster/child"
	h "pawl.dev/pawl/test/internal/harness"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// quickStart returns the README's commands for the local control plane, and those for one's own cluster.
func quickStart(e *h.Env) (local, ownCluster string) {
	e.T.Helper()
	firstScreen, _, _ := strings.Cut(read(e, "README.md"), "\n## ")
	blocks := shellBlock.FindAllStringSubmatch(firstScreen, -1)
	h.Want(e, "blocks of commands before the README's first section", len(blocks), 2)
	return blocks[0][1], blocks[1][1]
}

// runScript runs commands in the checkout until one fails, and then ends those that they left in the background.
func runScript(e *h.Env, script string, env ...string) string {
	e.T.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail",
		"-c", `trap 'for job in $(jobs -p); do kill "$job"; done; wait' EXIT`+"\n"+script)
	cmd.Dir, cmd.Env = checkout, append(cmd.Environ(), env...)
	output, err := child.Run(cmd)
	if err != nil {
		e.T.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func TestQuickStartOnTheLocalControlPlane(t *testing.T) {
	t.Parallel()
	e := &h.Env{T: t}
	local, _ := quickStart(e)
	// One of these is running this test, and the other never ends.
	script := strings.NewReplacer("make test", "make --dry-run test", "make dev", "make --dry-run dev").Replace(local)
	e.WantText(runScript(e, script), "install: 1\nupgrade: 1\n",
		"Kept: PersistentVolumeClaim default/archive", "after it:        pvc-", "go test", "examples/dev.sh")
}

func testQuickStart(t *testing.T) {
	e := &h.Env{T: t, Namespace: namespace}
	_, script := quickStart(e)
	kubectl(e, "", "delete", "crd", "--all")
	runScript(e, script, "KUBECONFIG="+h.Cluster.Kubeconfig, "KUBECACHEDIR="+t.TempDir(),
		"PATH="+h.Cluster.BinDir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	e.Release("guestbook").WantHistory("1 deployed")
	e.WantStarted("guestbook-migrate")
}
