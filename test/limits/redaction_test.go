package limits

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

const mark = "[redacted]"

// Templates whose errors or output quote a secret, plain and in base64.
const (
	bothForms = "{{ SECRET }}!{{ b64enc SECRET }}"
	badLabel  = `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: {{ .Release.Name }} {{ if not .Values.sound }}, labels: {key: "` + bothForms + `"}{{ end }} }}`
	badType = `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} } {{ if not .Values.sound }},
  data: {key: ["` + bothForms + `"]}{{ end }} }`
)

func printingHook(event string, more ...string) h.Files {
	annotations := append(h.Hook(event, "hook-output-log-policy: hook-succeeded,hook-failed"),
		`devcluster.pawl.dev/log: "printed by {{ .Release.Name }}: `+bothForms+`"`)
	return h.Pod("{{ .Release.Name }}", append(annotations, more...))
}

func TestSecretsAreHiddenInErrorsAndHookOutput(t *testing.T) {
	t.Parallel()
	for name, from := range origins {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			seen := newAudience(e, controller)
			// A hook before the apply puts that in a later pass than the render.
			earlierHook := h.Job("{{ .Release.Name }}", h.Hook("pre-install"))
			soundAtFirst := h.Files{"sound.yaml": `{{ $_ := set .Values "sound" .Release.IsInstall }}`}
			badHook := strings.Replace(badLabel, "metadata: {", "metadata: {annotations: {helm.sh/hook: post-install}, ", 1)
			cases := []struct {
				name      string
				templates []h.Files
				upgrade   bool
				// reason is empty for a release that turns Ready, and complaint where the secret is in a hook's output.
				reason, complaint string
				history           string
			}{
				{
					"invalid-in-dry-run", []h.Files{soundAtFirst, {"object.yaml": badLabel}}, true,
					"ObjectRejected", "Invalid value", "1 deployed",
				},
				{
					"untyped-in-dry-run", []h.Files{soundAtFirst, {"object.yaml": badType}}, true,
					"ObjectRejected", "cannot unmarshal", "1 deployed",
				},
				{
					"invalid-in-apply", []h.Files{earlierHook, {"object.yaml": badLabel}}, false,
					"ObjectRejected", "Invalid value", "1 failed",
				},
				{
					"untyped-in-apply", []h.Files{earlierHook, {"object.yaml": badType}}, false,
					"ObjectRejected", "cannot unmarshal", "1 failed",
				},
				{
					"invalid-hook", []h.Files{earlierHook, {"object.yaml": badHook}}, false,
					"HookFailed", "Invalid value", "1 failed",
				},
				{
					"failing-hook-output", []h.Files{printingHook("pre-install", "devcluster.pawl.dev/behavior: fail")}, false,
					"HookFailed", "", "1 failed",
				},
				{"hook-output", []h.Files{printingHook("pre-install")}, false, "", "", "1 deployed"},
				{"template-fail", []h.Files{
					{"fail.yaml": `{{ fail (printf "refusing %s, %q and %s" SECRET SECRET (b64enc SECRET)) }}`},
				}, false, "TemplateFailed", "refusing", ""},
			}
			if name == "rendered" {
				cases = cases[:len(cases)-1] // A template that fails renders no Secret.
			}
			secrets, releases := make([]string, len(cases)), make([]*h.Release, len(cases))
			for i, c := range cases {
				secrets[i] = newSecret()
				spec := fmt.Sprintf("preflight: %t\n", c.upgrade) // The installs are to fail in their revision.
				releases[i] = from.declareWith(e, spec, c.name, secrets[i], c.templates...)
			}
			quotes := make([]string, len(cases))
			for i, c := range cases {
				if c.upgrade {
					releases[i].AwaitReady().Edit("values: {again: true}")
				}
				if c.reason == "" {
					releases[i].AwaitReady()
				} else {
					quotes[i] = releases[i].AwaitStalled(c.reason)
				}
				if c.complaint == "" {
					quotes[i] = seen.awaitHookOutput(e, releases[i])
				}
				releases[i].WantHistory(c.history)
			}
			shown := seen.look(e, releases...)
			for i, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					shown.wantHidden(t, secrets[i])
					replacement := mark
					if strings.HasPrefix(c.name, "untyped") {
						replacement = "data.key" // The decoder quotes nothing.
					}
					within(t, e).WantText(quotes[i], c.complaint, replacement)
				})
			}
		})
	}
}

func TestSecretsStayHiddenAfterARestartAndTheirDeletion(t *testing.T) {
	t.Parallel()
	for name, from := range origins {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			seen := newAudience(e, controller)
			release := hold(e, "resumed")
			first, second := newSecret(), newSecret()
			resumed := from.declareWith(e, "preflight: false\n", "resumed", first,
				printingHook("pre-install"), h.Files{"object.yaml": badLabel})
			deleted := from.declare(e, "deleted", second, printingHook("pre-delete")).AwaitReady()
			e.AwaitStart("resumed", 1)

			controller.Kill()
			e.Kubectl("", "delete", "--ignore-not-found", "secret/resumed", "secret/deleted")
			deleted.Delete()
			release()
			seen.controllers = append(seen.controllers, e.StartController())

			resumed.AwaitHistory("1 failed")
			deleted.AwaitGone()
			outputs := []string{
				resumed.AwaitEvent("InstallFailed"), seen.awaitHookOutput(e, resumed), seen.awaitHookOutput(e, deleted),
			}
			seen.look(e, resumed, deleted).wantHidden(t, first, second)
			for _, output := range outputs {
				e.WantText(output, mark)
			}
		})
	}
}

// Real passwords hold characters that YAML, quoting and the tidying of messages all change.
func TestAwkwardSecretsAreHiddenToo(t *testing.T) {
	e, controller := start(t)
	seen := newAudience(e, controller)
	const fail = "{{ fail SECRET }}"
	const unquoted = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data:
  key: {{ SECRET }}
`
	parts := map[string][]string{}
	var releases []*h.Release
	for name, c := range map[string]struct{ format, template string }{
		"two-spaces":    {"%s  %s", fail},
		"tab":           {"%s\t%s", fail},
		"several-lines": {"%s\n%s\n", fail},
		"quotes":        {`%s"\<é>%s`, "{{ fail (toJson SECRET) }}"},
		"yaml-alias":    {"*%s%s", unquoted},
		"yaml-map":      {"{%s: %s}", unquoted},
		"yaml-comment":  {"[%s] #%s", unquoted},
		"tpl":           {"{{ %s }}%s", "{{ tpl SECRET . }}"},
	} {
		front, back := newSecret(), newSecret()
		parts[name] = []string{front, back}
		releases = append(releases,
			origins["target path"].declare(e, name, fmt.Sprintf(c.format, front, back), h.Files{"object.yaml": c.template}))
	}
	for _, release := range releases {
		release.AwaitStalled("")
	}
	shown := seen.look(e, releases...)
	for name, secrets := range parts {
		t.Run(name, func(t *testing.T) { shown.wantHidden(t, secrets...) })
	}
}

func TestSchemaErrorNamesThePathAndNotTheSecret(t *testing.T) {
	e, controller := start(t)
	seen := newAudience(e, controller)
	for _, name := range []string{"values file", "target path"} {
		secret := newSecret()
		release := origins[name].declare(e, strings.ReplaceAll(name, " ", "-"), secret, h.Files{"values.schema.json": `{
			"$schema": "http://json-schema.org/draft-07/schema#",
			"properties": {"auth": {"properties": {"password": {"allOf": [
				{"pattern": "^[0-9]+$"}, {"enum": ["a"]}, {"const": "a"}, {"format": "ipv4"},
				{"format": "date"}, {"maxLength": 3}, {"type": "integer"}
			]}}}}}`})
		e.WantText(release.AwaitStalled("ValuesInvalid"), "password")
		seen.look(e, release).wantHidden(t, secret)
	}
}

func TestBadYAMLInASecretIsNotQuoted(t *testing.T) {
	e, controller := start(t)
	seen := newAudience(e, controller)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	secret := newSecret()
	var releases []*h.Release
	for i, format := range []string{
		"%s", "a: *%s", "a: !!int %s", "a: \"%s", "a: %s: b", "? [%s]\n: b", "a: b\n--- %s", "- %s", "a: !!binary %s!",
	} {
		name := fmt.Sprint("web", i)
		store(e, name, "values.yaml", fmt.Sprintf(format, secret))
		releases = append(releases, e.Declare(name, "valuesFrom: [{kind: Secret, name: "+name+"}]"))
	}
	for _, release := range releases {
		e.WantText(release.AwaitStalled("ValuesInvalid"), "key values.yaml of Secret "+release.Name)
	}
	seen.look(e, releases...).wantHidden(t, secret)
}

func TestChartCredentialsAreNotQuoted(t *testing.T) {
	e, controller := start(t)
	seen := newAudience(e, controller)
	// It repeats the login in whatever it answers, as a careless error page might.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		login := request.Header.Get("Authorization") + request.Header.Get("Proxy-Authorization") + " " + password
		switch {
		case strings.HasPrefix(request.URL.Path, "/v2/"):
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			http.Error(w, fmt.Sprintf(`{"errors": [{"code": "DENIED", "message": %q}]}`, login), http.StatusUnauthorized)
		case strings.HasPrefix(request.URL.Path, "/page/"):
			fmt.Fprintf(w, "entries: %s", login)
		default:
			http.Error(w, login, http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	secret, host := newSecret(), server.Listener.Addr().String()
	login := map[string]string{"username": "shopper", "password": secret}
	basic := base64.StdEncoding.EncodeToString([]byte("shopper:" + secret))
	var releases []*h.Release
	for name, c := range map[string]struct {
		repo   string
		data   map[string]string
		reason string
	}{
		"password":     {server.URL, login, "AuthenticationFailed"},
		"token":        {server.URL, map[string]string{"token": secret}, "AuthenticationFailed"},
		"not-an-index": {server.URL + "/page", login, "SourceInvalid"},
		"registry": {
			"oci://" + host, map[string]string{".dockerconfigjson": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, basic)},
			"AuthenticationFailed",
		},
		"proxy": {server.URL, map[string]string{"proxy": "http://shopper:" + secret + "@" + host}, "AuthenticationFailed"},
		"bad-proxy": {
			server.URL, map[string]string{"proxy": "http://shopper:" + secret + "%zz@" + host}, "InvalidCredentials",
		},
		"bad-registry": {server.URL, map[string]string{".dockerconfigjson": `{"auths": ` + secret}, "InvalidCredentials"},
		"bad-token":    {server.URL, map[string]string{"token": secret + "\n" + secret}, "InvalidCredentials"},
		"bad-key":      {server.URL, map[string]string{"tls.crt": secret, "tls.key": secret}, "InvalidCredentials"},
	} {
		e.Create(&corev1.Secret{ObjectMeta: e.Meta(name), StringData: c.data})
		release := e.Declare(name,
			fmt.Sprintf("chart: {repo: %q, plainHTTP: %t, secretRef: {name: %s}}", c.repo, name == "registry", name))
		release.AwaitEvent(c.reason)
		releases = append(releases, release)
	}
	seen.look(e, releases...).wantHidden(t, secret, basic)
}
