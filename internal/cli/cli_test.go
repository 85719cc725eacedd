package cli

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

func TestEveryCommandHasExamplesWithFlagsThatExist(t *testing.T) {
	root := NewCommand()
	for _, cmd := range root.Commands() {
		if !strings.Contains(cmd.Example, "pawl "+cmd.Name()) {
			t.Errorf("pawl %s has no example", cmd.Name())
		}
		for line := range strings.Lines(cmd.Example) {
			_, rest, _ := strings.Cut(line, "pawl "+cmd.Name()+" ")
			if end := strings.IndexAny(rest, "|&>#)"); end >= 0 {
				rest = rest[:end]
			}
			if err := cmd.ParseFlags(strings.Fields(rest)); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

func TestAPluginRenamesOnlyItsOwnCommands(t *testing.T) {
	root := NewCommand()
	serveKubectl(root, []string{"/bin/kubectl-pawl"})
	got := inOwnName(root, "pawl get, `pawl retry`, kubectl pawl why, the pawl binary, bin/pawl get")
	if want := "kubectl pawl get, `kubectl pawl retry`, kubectl pawl why, the pawl binary, bin/pawl get"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManifestsPassOnFlagsThatTheControllerReadsAlike(t *testing.T) {
	for _, given := range [][]string{
		{"--compat=flux,k3s", "--flux-trust-all-namespaces", "--flux-namespace=gitops", "--insecure-kubeconfig-exec"},
		{
			"--compat=flux", "--default-service-account=tenant", "--no-cross-namespace-refs", "--watch-all-namespaces=false",
			"--feature-gates=OOMWatch=true", "--feature-gates=UseHelm3Defaults=false", "--events-addr=http://[::1]:9090/",
			"--shard-selector=!shard,tier in (a, b)",
		},
	} {
		root, out := NewCommand(), &strings.Builder{}
		root.SetOut(out)
		root.SetArgs(append([]string{"manifests", "--image=pawl:1"}, given...))
		manifests, err := root.ExecuteC()
		if err != nil {
			t.Fatal(err)
		}
		var deployment appsv1.Deployment
		if err := yaml.Unmarshal([]byte(out.String()[strings.LastIndex(out.String(), "\n---\n"):]), &deployment); err != nil {
			t.Fatal(err)
		}
		controller, arguments, _ := NewCommand().Find(deployment.Spec.Template.Spec.Containers[0].Args)
		if err := controller.ParseFlags(arguments); err != nil {
			t.Fatal(err)
		}
		for _, flag := range given {
			name, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
			if got, want := controller.Flag(name), manifests.Flag(name); !got.Changed || got.Value.String() != want.Value.String() {
				t.Errorf("the controller has --%s=%s, want %s", name, got.Value, want.Value)
			}
		}
	}
}
