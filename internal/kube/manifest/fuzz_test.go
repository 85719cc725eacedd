package manifest

import (
	"reflect"
	"strings"
	"testing"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Helm gives a manifest to Kubernetes' own decoder.
func FuzzManifest(f *testing.F) {
	const object = "apiVersion: v1\nkind: A\nmetadata: {name: a}\n"
	f.Add("---\n# Source: a\n" + object + "--- # note\n\n---\r\n" + object + "data: {a: |\n}")
	f.Add(object + "---\n" + object + "b: |\n  ---\n")
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := Parse(text, "the manifest")
		if err != nil || strings.Contains(text, "List") || strings.Contains(text, "\ufeff") {
			return
		}
		var got, want []string
		for _, object := range objects {
			got = append(got, object.GetKind())
		}
		for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text + "\n")); ; {
			var fields map[string]any
			if decoder.Decode(&fields) != nil {
				break
			} else if fields != nil {
				want = append(want, (&Object{Object: fields}).GetKind())
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
