package k0s

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

func newChart() *v1beta1.Chart {
	chart := &v1beta1.Chart{}
	chart.Namespace, chart.Name, chart.Generation = v1beta1.Namespace, "web", 1
	return chart
}

func intentOf(t *testing.T, chart *v1beta1.Chart) release.Intent {
	t.Helper()
	intent, err := new(FrontEnd).Spec(t.Context(), nil, chart)
	if err != nil || intent.Invalid != nil {
		t.Fatal(err, intent.Invalid)
	}
	return intent
}

func TestTimeoutIsTenMinutesUnlessPositive(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "": defaultTimeout, "0s": defaultTimeout, "-1m": defaultTimeout, "soon": defaultTimeout,
	} {
		chart := newChart()
		chart.Spec.Timeout = text
		if got := intentOf(t, chart).Policy.Options.Timeout; got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestReleaseComesFromThePinThenStatusThenSpec(t *testing.T) {
	chart := newChart()
	want := func(namespace, name string) {
		t.Helper()
		if got := intentOf(t, chart).Release; got != (manifest.Release{Namespace: namespace, Name: name}) {
			t.Fatalf("got %s, want %s/%s", got, namespace, name)
		}
	}
	want("default", "web")
	chart.Spec.Namespace, chart.Spec.ReleaseName = "a", "declared"
	want("a", "declared")
	chart.Status.Namespace, chart.Status.ReleaseName = "b", "reported"
	want("b", "reported")
	new(FrontEnd).Pin(chart)
	chart.Status = v1beta1.ChartStatus{}
	want("b", "reported")
}

func TestReportSurvivesTheLossOfConditions(t *testing.T) {
	front := &FrontEnd{}
	states := []release.State{release.Progressing, release.Ready, release.Retrying, release.Stalled, release.Suspended}
	for _, state := range states {
		chart := newChart()
		outcome := release.Outcome{Status: release.Status{State: state, Reason: "Some", Message: "two\nlines (of): text"}}
		front.Report(chart, outcome)
		whole := front.Summarize(chart)
		chart.Status = keptByEveryCRD(chart.Status)
		if got := front.Summarize(chart); got != whole {
			t.Errorf("got %+v, want %+v", got, whole)
		}
		chart.Status.Updated = "earlier"
		if front.Report(chart, outcome) || chart.Status.Updated != "earlier" || intentOf(t, chart).Inherited {
			t.Errorf("%s: a repeated report counts as news, or as that of k0s", whole.State)
		}
		chart.Status, chart.Generation = keptByEveryCRD(chart.Status), 2
		if got := front.Summarize(chart).State; got != kinds.StatePending {
			t.Errorf("an edited Chart is %s", got)
		}
	}
}

func TestHealthSurvivesTheLossOfConditions(t *testing.T) {
	front, chart := &FrontEnd{}, newChart()
	for _, step := range []struct {
		health release.Health
		want   string
	}{
		{release.Health{Reason: release.ReasonUnhealthy, Message: "web is not ready"}, "web is not ready"},
		{release.Health{}, "web is not ready"},
		{release.Health{Reason: release.ReasonObjectsHealthy}, ""},
	} {
		front.Report(chart, release.Outcome{
			Status: release.Status{State: release.Ready, Reason: release.ReasonDeployed, Message: "deployed"},
			Health: step.health,
		})
		chart.Status = keptByEveryCRD(chart.Status)
		if got := front.Summarize(chart); got.Unhealthy != step.want || got.Message != "deployed" {
			t.Errorf("after %+v: got %+v", step.health, got)
		}
	}
}

func TestSecretOverridesEachFile(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"cert", "key"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	repository := v1beta1.Repository{
		CAFile: filepath.Join(folder, "absent"), CertFile: filepath.Join(folder, "cert"), KeyFile: filepath.Join(folder, "key"),
	}
	got, err := credentialsOf(repository, map[string][]byte{"ca.crt": []byte("ca"), "tls.key": {}}, disk{trusted: true})
	if err != nil || len(got) != 3 ||
		string(got["ca.crt"]) != "ca" || string(got["tls.crt"]) != "cert" || string(got["tls.key"]) != "key" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestEqualFoldersPackToEqualBytes(t *testing.T) {
	var archives [][]byte
	for i, mode := range []os.FileMode{0o600, 0o755} {
		folder := t.TempDir()
		path := filepath.Join(folder, "Chart.yaml")
		if err := os.WriteFile(path, []byte("{apiVersion: v2, name: app, version: 1.0.0}"), mode); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, time.Time{}, time.Unix(int64(i+1)*1000, 0)); err != nil {
			t.Fatal(err)
		}
		archive, err := kinds.PackChart(folder)
		if err != nil {
			t.Fatal(err)
		}
		archives = append(archives, archive)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Fatal("the archives differ")
	}
}
