package render

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestASlipIsNamedInEveryFile(t *testing.T) {
	pool := newPool(t, Options{})
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	rendering := func(chart files, change func(*Request)) error {
		request := requestFor(chart)
		change(&request)
		_, err := pool.Render(t.Context(), request)
		return err
	}
	inChart := func(name, start string) func(string) error {
		return func(slip string) error { return rendering(files{name: start + slip}, func(*Request) {}) }
	}
	kustomized := func(content map[string]string) error {
		return rendering(files{"templates/a.yaml": object}, func(r *Request) { r.Kustomization = &Kustomization{Files: content} })
	}
	for place, read := range map[string]func(slip string) error{
		"Chart.yaml":       inChart("Chart.yaml", chartYAML),
		"values.yaml":      inChart("values.yaml", "a: 1\n"),
		"templates/a.yaml": inChart("templates/a.yaml", object),
		"crds/a.yaml":      inChart("crds/a.yaml", object),
		"charts/db/values.yaml": func(slip string) error {
			return rendering(files{"charts/db/Chart.yaml": chartYAML, "charts/db/values.yaml": "a: 1\n" + slip}, func(*Request) {})
		},
		"patches[0]": func(slip string) error {
			return rendering(files{"templates/a.yaml": object}, func(r *Request) { r.Patches = []Patch{{Patch: object + slip}} })
		},
		"Kustomization": func(slip string) error {
			return kustomized(map[string]string{"kustomization.yaml": "kind: Kustomization\n" + slip})
		},
		"b.yaml": func(slip string) error {
			return kustomized(map[string]string{"kustomization.yaml": "resources: [b.yaml]", "b.yaml": object + slip})
		},
		"k/kustomization.yaml": func(slip string) error {
			folder := fstest.MapFS{"k/kustomization.yaml": {Data: []byte("namePrefix: a\n" + slip)}}
			_, err := pool.Kustomize(t.Context(), fileMap{folder}, "k")
			return err
		},
		"plain.yaml": func(slip string) error {
			_, err := pool.ReadYAML(t.Context(), PlainYAML{Files: []File{{"plain.yaml", []byte(object + slip)}}})
			return err
		},
		"templating.values.a": func(slip string) error {
			_, err := pool.ExpandValues(t.Context(), ValuesTemplate{Replacements: map[string]string{"a": "a: 1\n" + slip}})
			return err
		},
	} {
		for slip, cause := range map[string]string{
			"x:\n\ty: 1\n": "a tab", "x:\u00a01\ny: 2\n": "a no-break space", "```\n": "Markdown",
		} {
			if err := read(slip); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), place) {
				t.Errorf("%s with %s: %v", place, cause, err)
			}
		}
	}
}
