package cli

import (
	"os"
	"path/filepath"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestExitCodesTellUsageFromErrors(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.WantText(exits(e, 2, "wyh"), "Did you mean")
	e.WantText(exits(e, 2, "why"), "give a NAME", "See pawl why --help")
	e.WantText(exits(e, 2, "history", "web", "-o", "xml"), "json or yaml")
	e.WantText(exits(e, 2, "wait"), "either names, or --all")
	e.WantText(exits(e, 2, "wait", "web", "--for=healthy"), "ready or deleted")
	e.WantText(exits(e, 1, "wait", "web"), `nothing named "web"`)
	e.WantText(exits(e, 1, "wait", "--all"), "nothing to wait for")
}

func TestItIsAKubectlPluginThatCompletesNames(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Declare("web", "")
	e.Declare("db", "")
	h.Want(e, "completions", e.Pawl("__complete", "wait", "db", ""), "web\tRelease, Pending\n:4\n")
	h.Want(e, "completions", e.Pawl("__complete", "history", "release/d"), "release/db\tRelease, Pending\n:4\n")
	e.WantText(e.Pawl("__complete", "get", "-n", e.Namespace[:5]), e.Namespace+"\n")
	e.WantText(e.Pawl("completion", "bash"), "complete -o default -F __start_pawl pawl")

	plugins := t.TempDir()
	e.Must(os.Symlink(h.Pawl, filepath.Join(plugins, "kubectl-pawl")))
	e.Must(os.Symlink(h.Pawl, filepath.Join(plugins, "kubectl_complete-pawl")))
	kubectl := func(args ...string) string {
		cmd := h.Command(h.Cluster.Tools.Kubectl, args...)
		cmd.Env = append(cmd.Env, "PATH="+plugins)
		output, _ := cmd.CombinedOutput() // The text tells.
		return string(output)
	}
	e.WantText(kubectl("pawl", "why", "--help"),
		"kubectl pawl why [KIND/]NAME", "\n  kubectl pawl why web -n apps", "kubectl pawl --help")
	e.WantText(kubectl("pawl", "suspend", "web", "-n", e.Namespace, "--kubeconfig", h.Cluster.Kubeconfig),
		"To resume: kubectl pawl resume release/web -n "+e.Namespace+" --kubeconfig "+h.Cluster.Kubeconfig)
	e.WantText(kubectl("pawl", "why", "absent"), "with: kubectl pawl get -A")
	e.WantText(kubectl("__complete", "pawl", "why", "-n", e.Namespace, "w"), "web\tRelease, Pending\n")
}
