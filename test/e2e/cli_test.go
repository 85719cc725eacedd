package e2e

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/devcluster/child"
	h "pawl.dev/pawl/test/internal/harness"
)

type summary struct {
	Name, State, Reason string
	Ready               bool
	Revision            int
	Chart               struct{ Name, Version string }
}

func TestGetPrintsForPeopleAndPrograms(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"check.yaml": `{{ if .Values.bad }}{{ fail "one\ntwo\x1b[2J" }}{{ end }}`})
	h.Want(e, "an empty list", strings.Join(strings.Fields(e.Pawl("get", "-o", "json")), ""), `{"items":[]}`)
	e.Declare("web", "").AwaitReady()
	e.Declare("bad", "values: {bad: true}").AwaitStalled("")

	table := e.Pawl("get")
	h.Want(e, "lines", strings.Count(table, "\n"), 3)
	h.Want(e, "an escape character", strings.Contains(table, "\x1b"), false)
	e.WantText(strings.Join(strings.Fields(table), " "),
		"NAME STATE REVISION CHART AGE MESSAGE bad Stalled 0 -", "web Ready 1 app 1.0.0")
	e.WantText(e.Pawl("get", "-A", "-l", h.ShardLabel+"="+e.Namespace), "NAMESPACE", e.Namespace)

	var one summary
	e.Must(json.Unmarshal([]byte(e.Pawl("get", "web", "-o", "json")), &one))
	h.Want(e, "summary", one, summary{"web", "Ready", "Deployed", true, 1, struct{ Name, Version string }{"app", "1.0.0"}})
	var list struct{ Items []summary }
	e.Must(yaml.Unmarshal([]byte(e.Pawl("get", "-o", "yaml")), &list))
	h.Want(e, "reason", list.Items[0].Reason, "TemplateFailed")

	e.WantText(e.Pawl("retry", "web"), "nothing to retry")
}

func TestGetWatchFollowsARelease(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	reader, writer, err := os.Pipe()
	e.Must(err)
	defer reader.Close()
	cmd := h.Command(h.Pawl, "get", "-n", e.Namespace, "--watch", "-o", "json")
	cmd.Stdout = writer
	process, err := child.Start(cmd)
	e.Must(err)
	defer process.Kill()
	e.Must(writer.Close())
	stream := json.NewDecoder(bufio.NewReader(reader))
	awaitLine := func(state string, revision int) {
		for next := (summary{}); next.State != state || next.Revision != revision; {
			e.Must(stream.Decode(&next))
		}
	}
	awaitLine("Ready", 1)
	web.Edit("values: {value: two}")
	awaitLine("Ready", 2)
	web.Delete()
	awaitLine("Deleted", 2)
}

func TestManifestsAreAcceptedByTheAPIServer(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	manifests := e.Pawl("manifests", "--image=registry.example/pawl:1", "--kubeconfig=/absent")
	_, err := h.Run(manifests, h.Cluster.Tools.Kubectl, "apply", "--server-side", "-f", "-")
	e.Must(err)
	e.Kubectl("", "rollout", "status", "deployment/pawl", "--namespace=pawl-system")
	e.WantText(e.Kubectl("", "get", "deployment/pawl", "--namespace=pawl-system", "-o", "wide"), "registry.example/pawl:1")

	// With a remote API server, the pod may run on the simulated node, which is no control plane.
	bootstrap := e.Pawl("manifests", "--bootstrap", "--api-server=[2001:db8::1]:6443")
	_, err = h.Run(bootstrap, h.Cluster.Tools.Kubectl, "delete", "--namespace=pawl-system", "deployment/pawl")
	e.Must(err)
	_, err = h.Run(bootstrap, h.Cluster.Tools.Kubectl, "apply", "--server-side", "-f", "-")
	e.Must(err)
	e.Kubectl("", "rollout", "status", "deployment/pawl", "--namespace=pawl-system")
	e.WantText(e.Kubectl("", "get", "deployment/pawl", "--namespace=pawl-system", "-o", "yaml"),
		"hostNetwork: true", "dnsPolicy: Default", "value: 2001:db8::1", "key: node.kubernetes.io/not-ready")
	e.WantText(e.Pawl("manifests", "--bootstrap"), `value: "127.0.0.1"`, "nodeAffinity")
	e.WantText(e.Pawl("manifests", "--compat=k3s,k0s", "--compat-confined", "--trusted-namespaces=a,b"),
		`"--compat=k3s,k0s"`, `"--compat-confined=true"`, `"--trusted-namespaces=a,b"`,
		"helmcharts.helm.cattle.io", "charts.helm.k0sproject.io")
	e.WantText(e.Pawl("version"), "pawl ", "Helm v4")
}

func TestCommandErrorsNameTheRemedy(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	empty := filepath.Join(t.TempDir(), "empty")
	e.Must(os.WriteFile(empty, nil, 0o600))
	for command, want := range map[string]string{
		"get absent":             "pawl get -A",
		"retry absent":           `nothing named "absent"`,
		"get -o xml":             "json or yaml",
		"manifests --compat=k9s": "use any of",
		"manifests --bootstrap --api-server=nowhere": "HOST:PORT",
		"get web -A":                          "use -n",
		"retry web --skip-hook=Job/migrate":   "only the hook's name",
		"controller --shard-selector=a=(":     "not a label selector",
		"controller --workers=0":              "above zero",
		"get --kubeconfig=" + empty:           "no cluster is configured",
		"get --kubeconfig=" + empty + "-gone": "read the kubeconfig",
	} {
		cmd := h.Command(h.Pawl, strings.Fields(command)...)
		// This moves kubectl's fallback address to a server of ours.
		cmd.Env = append(cmd.Env, "KUBERNETES_MASTER="+e.Repo.URL)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("pawl %s: got %v and %s, want %q", command, err, output, want)
		}
	}
	h.Want(e, "requests to the fallback address", len(e.Repo.Requests()), 0)
}
