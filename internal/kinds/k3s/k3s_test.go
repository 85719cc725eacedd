package k3s

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	parsed := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func translated(t *testing.T, spec, config string) release.Intent {
	t.Helper()
	chart := parse[helmv1.HelmChart](t, "{metadata: {name: web, namespace: apps}, spec: {"+spec+"}}")
	return FrontEnd{APIAddress: "[::1]:6443"}.translate(chart, *parse[helmv1.HelmChartConfigSpec](t, "{"+config+"}"))
}

func TestChartForms(t *testing.T) {
	for spec, want := range map[string]source.Ref{
		"chart: web, repo: 'https://r.test', version: 1.x":       {Repo: "https://r.test", Name: "web", Version: "1.x"},
		"chart: 'oci://r.test/web', version: 1.0.0":              {URL: "oci://r.test/web", Version: "1.0.0"},
		"chart: stable/web":                                      {Repo: "https://charts.helm.sh/stable", Name: "web"},
		"chart: 'https://%{KUBERNETES_API}%/static/web-1+2.tgz'": {URL: "https://[::1]:6443/static/web-1+2.tgz"},
		"chart: web, repo: 'https://%{KUBERNETES_API}%'":         {Repo: "https://%{KUBERNETES_API}%", Name: "web"},
		"chartContent: dGd6, chart: web, version: '2'":           {Content: []byte("tgz")},
		"chart: stable/web, repo: 'https://r.test', authPassCredentials: true, plainHTTP: true, insecureSkipTLSVerify: true": {
			Repo: "https://r.test", Name: "stable/web", PassCredentials: true, PlainHTTP: true, InsecureSkipTLSVerify: true,
		},
	} {
		if got := translated(t, spec, ""); got.Invalid != nil || !reflect.DeepEqual(got.Chart, want) {
			t.Errorf("%s: got %#v, %v", spec, got.Chart, got.Invalid)
		}
	}
}

func TestBadSpecsNameTheField(t *testing.T) {
	for spec, want := range map[string]string{
		"chart: web": "set spec.repo",
		"chart: 'oci://r.test/web', repo: 'https://r.test'": "remove spec.repo",
		"chart: stable/web, helmVersion: v2":                "spec.helmVersion",
		"chart: stable/web, timeout: '300'":                 `spec.timeout is "300"`,
		"chart: stable/web, timeout: -1m":                   "spec.timeout",
	} {
		got := translated(t, spec, "")
		if !fault.IsPermanent(got.Invalid) || !strings.Contains(got.Invalid.Error(), want) {
			t.Errorf("%s: got %v", spec, got.Invalid)
		}
		if got.Release.Name != "web" || got.Policy.Options.Timeout != defaultTimeout {
			t.Errorf("%s: an uninstall could not work with %+v", spec, got)
		}
	}
}

func TestDefaults(t *testing.T) {
	got := translated(t, "chart: stable/web, helmVersion: v3", "")
	if got.Invalid != nil || got.Release.Namespace != "apps" || got.Policy.Options.Wait || got.Policy.RollbackOnFailure ||
		got.Preflight || got.Interval != 0 || got.MaxHistory != 10 {
		t.Errorf("got %+v", got)
	}
	if got := translated(t, "chart: stable/web, timeout: 1m30s", "").Policy.Options.Timeout; got != 90*time.Second {
		t.Errorf("timeout: got %s", got)
	}
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		spec, config string
		want         int
	}{
		{"", "", 12},
		{"backOffLimit: 1000", "", 12},
		{"backOffLimit: 3, failurePolicy: retry", "", 3},
		{"backOffLimit: 0", "", 0},
		{"backOffLimit: -1", "", 0},
		{"failurePolicy: abort", "", 0},
		{"failurePolicy: abort", "failurePolicy: reinstall", 0},
		{"failurePolicy: abort", "failurePolicy: retry", 12},
		{"failurePolicy: reinstall", "failurePolicy: abort", 0},
	} {
		if got := translated(t, c.spec, c.config).Policy.Retries; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestConfigOverridesHowObjectsAreApplied(t *testing.T) {
	type method struct{ clientSide, keep, force bool }
	for _, c := range []struct {
		spec, config string
		want         method
	}{
		{"", "", method{keep: true}},
		{"serverSide: 'true', forceConflicts: true", "forceConflicts: null", method{force: true}},
		{"serverSide: 'false'", "", method{clientSide: true}},
		{"serverSide: 'false', forceConflicts: true", "serverSide: auto, forceConflicts: false", method{keep: true}},
	} {
		intent := translated(t, c.spec, c.config)
		policy := intent.Policy
		if got := (method{policy.Options.ClientSide, policy.KeepClientSide, policy.Options.ForceConflicts}); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestEachLoginAppliesToItsOwnKindOfSource(t *testing.T) {
	for spec, want := range map[string]string{
		"chart: web, repo: 'https://r.test'": "login roots",
		"chart: 'https://r.test/web.tgz'":    "roots",
		"chart: 'oci://r.test/web'":          "docker roots",
		"chartContent: dGd6":                 "",
	} {
		var names []string
		const references = ", authSecret: {name: login}, dockerRegistrySecret: {name: docker}, repoCAConfigMap: {name: roots}"
		for _, key := range translated(t, spec+references, "").AccessFrom {
			names = append(names, key.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestWhichChartsAreServed(t *testing.T) {
	const managedBy = helmv1.ManagedByAnnotation + ": "
	for annotations, want := range map[string][2]bool{
		"":                            {true, false},
		managedBy + "helm-controller": {true, false},
		managedBy + "pawl":            {true, true},
		managedBy + "other":           {false, false},
		managedBy + "''":              {false, false},
		managedBy + "pawl, " + helmv1.UnmanagedAnnotation + ": ''": {false, false},
	} {
		chart := parse[helmv1.HelmChart](t, "{metadata: {annotations: {"+annotations+"}}, spec: {chart: web}}")
		if got := [2]bool{FrontEnd{}.Serves(chart), FrontEnd{BuiltInRuns: true}.Serves(chart)}; got != want {
			t.Errorf("%s: k3s and RKE2 serve it: got %v, want %v", annotations, got, want)
		}
		if chart.Spec.Chart = ""; (FrontEnd{}).Serves(chart) {
			t.Errorf("%s: an empty chart is served", annotations)
		}
	}
}

func TestAPIAddress(t *testing.T) {
	connection := &rest.Config{Host: "https://127.0.0.1:6443/prefix"}
	for host, want := range map[string]string{"": "127.0.0.1:6443", "::1": "[::1]:443", "127.0.0.2": "127.0.0.2:443"} {
		t.Setenv("KUBERNETES_SERVICE_HOST", host)
		t.Setenv("KUBERNETES_SERVICE_PORT", "443")
		if got := APIAddress(connection); got != want {
			t.Errorf("%q: got %s, want %s", host, got, want)
		}
	}
}
