package extensions

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// k0s reads its configuration with sigs.k8s.io/yaml. A file that both accept has the same charts for both.
func FuzzConfig(f *testing.F) {
	f.Add("repositories: [{name: r, url: 'https://charts.example', password: hunter2}]\ncharts:\n" +
		"- {name: a, chartname: r/a, namespace: ns, version: '1.10', order: 2, timeout: 1m, values: 'a: 1'}")
	f.Add("charts:\n- &a {Name: a, chartName: r/a, namespace: ns, forceUpgrade: no}\n- {<<: *a, Name: b}")
	f.Fuzz(func(t *testing.T, helm string) {
		text := []byte("spec:\n extensions:\n  helm:\n   " + strings.ReplaceAll(helm, "\n", "\n   ") + "\n")
		got, err := parse(text, true)
		if err != nil {
			if strings.Contains(err.Error(), "hunter2") && strings.Contains(helm, "password: hunter2") {
				t.Fatalf("%v quotes a password", err)
			}
			return
		}
		var theirs struct {
			Spec struct {
				Extensions struct {
					Helm struct {
						Charts []struct {
							Name, ChartName, Namespace, Version, Values string
							Order                                       int
						}
					}
				}
			}
		}
		converted, err := yaml.YAMLToJSON(text)
		if err != nil || json.Unmarshal(converted, &theirs) != nil {
			return
		}
		want := theirs.Spec.Extensions.Helm.Charts
		if len(got.charts) != len(want) {
			t.Fatalf("got %+v, want %+v", got.charts, want)
		}
		for i, chart := range got.charts {
			if w := want[i]; chart.ReleaseName != w.Name || chart.ChartName != w.ChartName || chart.Namespace != w.Namespace ||
				chart.Version != w.Version || chart.Order != w.Order ||
				strings.TrimRight(chart.Values, "\n") != strings.TrimRight(w.Values, "\n") {
				t.Fatalf("got %+v, want %+v", chart, w)
			}
		}
	})
}
