package limits

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// audience collects all that people can see of one test's releases without reading a Secret's data.
type audience struct {
	controllers           []*h.Controller
	statuses, annotations func() []string
}

func newAudience(e *h.Env, controller *h.Controller) *audience {
	asJSON := func(parts ...any) string {
		text, _ := json.Marshal(parts) // They came from JSON.
		return string(text)
	}
	return &audience{
		controllers: []*h.Controller{controller},
		statuses: observe(e, &v1alpha1.ReleaseList{}, func(object client.Object) string {
			return asJSON(object.GetAnnotations(), object.(*v1alpha1.Release).Status)
		}),
		annotations: observe(e, &corev1.SecretList{}, func(object client.Object) string {
			return asJSON(object.GetAnnotations(), object.GetLabels())
		}),
	}
}

func (a *audience) log() string {
	var log strings.Builder
	for _, controller := range a.controllers {
		log.WriteString(controller.Log())
	}
	return log.String()
}

// view is what each place has shown.
type view map[string]string

// look gathers every state so far, with the events and Helm's history of the given releases.
func (a *audience) look(e *h.Env, releases ...*h.Release) view {
	e.T.Helper()
	places := view{"pawl get": e.Pawl("get") + e.Pawl("get", "-o=json")}
	for _, release := range releases {
		places["events"] += strings.Join(release.Events(), "\n")
		if release.History() != "" {
			places["helm history"] += e.Helm("history", release.Name, "-o=json")
		}
	}
	places["status"], places["record annotations"] = strings.Join(a.statuses(), "\n"), strings.Join(a.annotations(), "\n")
	places["the log"] = a.log()
	return places
}

// wantHidden checks that no secret shows, plain or in base64.
func (v view) wantHidden(t *testing.T, secrets ...string) {
	t.Helper()
	for place, text := range v {
		for _, secret := range secrets {
			for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
				if at := strings.Index(text, form); at >= 0 {
					t.Errorf("a secret shows in %s: %s", place, text[max(0, at-160):at+len(form)])
				}
			}
		}
	}
}

// awaitHookOutput waits until the log has the output of a release's hook, and returns its line.
func (a *audience) awaitHookOutput(e *h.Env, release *h.Release) (found string) {
	e.T.Helper()
	e.Eventually("the hook's output", func() bool {
		for found = range strings.Lines(a.log()) {
			if strings.Contains(found, "printed by "+release.Name+":") {
				return true
			}
		}
		return false
	})
	return found
}

func newSecret() string { return "s3cret" + strings.ToLower(rand.Text()) }

// origin is a way for a secret to reach a chart. Each object of a release is named after it.
type origin struct {
	// expression gives the secret in a template.
	expression string
	// supply returns what the Release and the chart need for that.
	supply func(e *h.Env, release, secret string) (spec string, chart h.Files)
}

func store(e *h.Env, name, key, text string) {
	e.T.Helper()
	e.Create(&corev1.Secret{ObjectMeta: e.Meta(name), StringData: map[string]string{key: text}})
}

var origins = map[string]origin{
	"values file": {".Values.auth.password", func(e *h.Env, release, secret string) (string, h.Files) {
		store(e, release, "values.yaml", fmt.Sprintf("auth:\n  password: %q\n", secret))
		return "valuesFrom: [{kind: Secret, name: " + release + "}]", nil
	}},
	"target path": {".Values.auth.password", func(e *h.Env, release, secret string) (string, h.Files) {
		store(e, release, "password", secret)
		return "valuesFrom: [{kind: Secret, name: " + release + ", key: password, targetPath: auth.password}]", nil
	}},
	"lookup": {`(lookup "v1" "Secret" .Release.Namespace .Release.Name | dig "data" "password" "" | b64dec)`,
		func(e *h.Env, release, secret string) (string, h.Files) {
			store(e, release, "password", secret)
			return "", nil
		}},
	"rendered": {".Values.auth.password", func(_ *h.Env, _, secret string) (string, h.Files) {
		return "", h.Files{
			"values.yaml": fmt.Sprintf("auth: {password: %q}", secret),
			"secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }} },
  data: {password: {{ b64enc .Values.auth.password }} }}`,
		}
	}},
}

// declare publishes a chart of its own for a release, with the secret in place of SECRET in its templates.
func (o origin) declare(e *h.Env, name, secret string, templates ...h.Files) *h.Release {
	e.T.Helper()
	return o.declareWith(e, "", name, secret, templates...)
}

// declareWith takes more fields of the spec, each on a line.
func (o origin) declareWith(e *h.Env, more, name, secret string, templates ...h.Files) *h.Release {
	e.T.Helper()
	spec, supplied := o.supply(e, name, secret)
	files := h.Files{}
	for _, template := range templates {
		for path, text := range template {
			files[path] = strings.ReplaceAll(text, "SECRET", o.expression)
		}
	}
	version := "1.0.0-" + name
	e.Publish(version, supplied, files)
	return e.Declare(name, "chart: {version: "+version+"}\n"+more+spec)
}
