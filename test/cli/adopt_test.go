package cli

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/release"
	h "pawl.dev/pawl/test/internal/harness"
)

var adoptedChart = h.Files{
	"values.yaml": "limits: {cpu: 1, memory: 2}\n",
	"all.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  value: "{{ .Values.value }}"
  numbers: "{{ .Values.float }} {{ .Values.size.integer }} {{ .Values.huge }} {{ index .Values "a.b" }} {{ .Values.list }}"
  limits: {{ toJson .Values.limits | quote }}
  texts: {{ toJson .Values.texts | quote }}
  hashed: {{ sha256sum .Values.auth.password }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {login: {{ printf "user=%s" .Values.login | b64enc }}}
`}

func TestAdoptingAddsNoRevisionAndPrintsNoSecret(t *testing.T) {
	e, _ := start(t)
	chart := e.Publish("1.0.0", adoptedChart)
	values := saved(e, `{value: first, float: 2000000, limits: {cpu: null},
  texts: ["yes", "0123", "1e3", "two\nlines ", "größe\u2028"],
  login: plain-looking, auth: {password: hunter2-hunter2, user: ann}, env: [{name: API_TOKEN, value: listed-token}]}`)
	const integers = `--set=size.integer=1000000,huge=9007199254740993,a\.b=3000000,list={4000000,5}`
	e.Helm3("install", "three", chart, "-f", values, integers)
	e.Helm("install", "four", chart, "-f", values, integers)
	e.Helm("upgrade", "four", chart, "-f", values, integers, "--set=value=second")
	e.Publish("1.1.0", adoptedChart)
	numbers := func() string { return e.Kubectl("", "get", "configmap", "four", "-o=jsonpath={.data.numbers}") }
	const asHelmPrints = "2e+06 1000000 9007199254740993 3000000 [4000000 5]"
	h.Want(e, "numbers", numbers(), asHelmPrints)

	proxy, kubeconfig := e.Proxy()
	printed, advice := runPawl(e, 0, []string{"adopt", "--inline-values", kubeconfig})
	wantNoWrites(e, proxy)
	e.WantText(printed, "repo: REPOSITORY", "user: ann", "cpu: null", "# These values are secret")
	e.WantText(advice, "--repo", "--secrets-file")
	for _, secret := range []string{"plain-looking", "hunter2-hunter2", "listed-token"} {
		wantNoText(e, printed+advice, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	_, err := h.Run(printed, h.Cluster.Tools.Kubectl, "create", "-f", "-")
	h.Want(e, "a Release without a repository is refused", err != nil && strings.Contains(err.Error(), "spec.chart.repo"), true)

	// Until its Secret exists, a Release must leave the release alone.
	secrets := filepath.Join(t.TempDir(), "secrets.yaml")
	printed, _ = runPawl(e, 0, []string{"adopt", "four", "--repo", e.Repo.URL, "--secrets-file", secrets})
	wantNoText(e, printed, "kind: Secret\nmetadata", "valuesYAML", "1000000", "9007199254740993")
	e.Kubectl(printed, "apply", "-f", "-")
	e.Kubectl("", "label", "releases.pawl.dev", "four", h.ShardLabel+"="+e.Namespace)
	four := e.Release("four")
	four.AwaitStalled(string(release.ReasonReferenceMissing))
	info, err := os.Stat(secrets)
	e.Must(err)
	h.Want(e, "the file's mode", info.Mode().Perm(), 0o600)
	e.Kubectl("", "create", "-f", secrets)
	four.AwaitReady().WantHistory("1 superseded, 2 deployed")

	printed, advice = runPawl(e, 0,
		[]string{"adopt", "--repo", "app=" + e.Repo.URL, "--include-secrets", "--inline-values", "-o", "json"})
	e.WantText(advice, "Skipped "+e.Namespace+"/four: Release "+e.Namespace+"/four declares it already")
	e.Kubectl(printed, "create", "-f", "-")
	e.Kubectl("", "label", "releases.pawl.dev", "three", h.ShardLabel+"="+e.Namespace)
	e.Release("three").AwaitReady().WantHistory("1 deployed")

	four.Edit("values: {value: third}").AwaitRevision(3)
	h.Want(e, "numbers after an upgrade", numbers(), asHelmPrints)
}

func TestAdoptRefusesWhatItCannotTakeOver(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	chart := e.Publish("1.0.0", h.ConfigMap(`"{{ .Release.Name }}"`))
	e.Helm("install", "web", chart)
	e.Helm("install", "past", chart)
	e.Helm("uninstall", "past", "--keep-history")
	e.WantText(exits(e, 1, "adopt", "past"), "revision 1 is uninstalled")
	e.WantText(exits(e, 1, "adopt", "absent"), `no Helm release "absent"`)
	e.WantText(exits(e, 1, "adopt", "--as=nobody"), "forbidden")
	e.WantText(exits(e, 1, "adopt", "web", "--secrets-file", chart), "must name a new file")
	wantNoText(e, exits(e, 2, "adopt", "--repo=https://ann:hunter2@charts.example.com"), "hunter2")

	home := e.Namespace + "-home"
	e.CreateNamespace(home)
	e.DeclareIn(home, "web", "")
	e.WantText(exits(e, 0, "adopt", "--into", home),
		"name: "+e.Namespace+"-web\n", "releaseName: web\n", "targetNamespace: "+e.Namespace+"\n", "Skipped")
}

func TestAdoptPrintsNoValueByDefault(t *testing.T) {
	e, _ := start(t)
	chart := e.Publish("1.0.0", h.Files{"all.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: all},
  data: {value: "{{ .Values.pw }} {{ .Values.basicAuth }} {{ .Values.db }}
    {{ .Values.greeting }} {{ .Values.code }} {{ .Values.users }}"}}`})
	values := saved(e,
		`{pw: hunter2, basicAuth: "ann:letmein", db: "app:opensesame@tcp(db)/app", greeting: swordfish, users: {tr0ub4dor: 1}}`)
	e.Helm("install", "web", chart, "-f", values, "--set=code=73519284")
	adopt := []string{"adopt", "web", "--repo", e.Repo.URL}
	file := filepath.Join(t.TempDir(), "secrets.yaml")
	printed, advice := runPawl(e, 0, append(adopt, "--secrets-file", file))
	all := printed + advice + exits(e, 0, adopt...) + exits(e, 0, append(adopt, "-o", "json")...)
	wantNoText(e, all, "hunter2", "letmein", "opensesame", "swordfish", "tr0ub4dor", "73519284")

	e.Kubectl("", "create", "-f", file)
	e.Kubectl(printed, "create", "-f", "-")
	e.Kubectl("", "label", "releases.pawl.dev", "web", h.ShardLabel+"="+e.Namespace)
	web := e.Release("web").AwaitReady().WantHistory("1 deployed")
	web.Edit("values: {greeting: hello}").AwaitRevision(2)
	e.WantText(e.Value("all"), "hunter2 ann:letmein app:opensesame@tcp(db)/app hello 73519284")
}
