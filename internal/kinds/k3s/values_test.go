package k3s

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/chart/values"
)

func TestSetTyping(t *testing.T) {
	for set, want := range map[string]values.Values{
		`{a: 3, b: 0, c: -1}`:                 {"a": int64(3), "b": int64(0), "c": int64(-1)},
		`{a: "TRUE", b: "false", c: "Null"}`:  {"a": true, "b": false, "c": nil},
		`{a: "3", b: "1.5", c: ""}`:           {"a": "3", "b": "1.5", "c": ""},
		`{a: 'x,y', b: 'x\,y', c: 'x\\,y'}`:   {"a": "x,y", "b": "x,y", "c": `x\,y`},
		`{a: '{x,y}'}`:                        {"a": []any{"x,y"}},
		`{a: '$(HOME) $$'}`:                   {"a": "$(HOME) $$"},
		`{a.b: x, 'c[1]': z, 'd\.e': x}`:      {"a": values.Values{"b": "x"}, "c": []any{nil, "z"}, "d.e": "x"},
		`{'a[0]': string, 'a[00]': 1}`:        {"a": []any{"string"}},
		`{'a[0]': earlier, 'a[00]': between}`: {"a": []any{"earlier"}}, // "0" sorts before "]".
	} {
		got := values.Values{}
		for _, layer := range setLayers(*parse[map[string]intstr.IntOrString](t, set)) {
			if err := values.Assign(got, layer.Set, layer.SetString); err != nil {
				t.Fatalf("%s: %v", set, err)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, want %#v", set, got, want)
		}
	}
}

func TestHelmReadsASetStringAsOneValueWithOneLevelOfBackslashesLess(t *testing.T) {
	pieces := rapid.SampledFrom([]string{",", `\`, `\\`, "=", ".", "a", "b=c", "é", " ", "\n", "[0]", "}", "{", "1"})
	backslash := regexp.MustCompile(`(?s)\\(.?)`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 10).Draw(t, "pieces"), "")
		if strings.HasPrefix(text, "{") {
			text = "x" + text // Else it is a list.
		}
		got, err := strvals.ParseString(setLayers(map[string]intstr.IntOrString{"key": intstr.FromString(text)})[0].SetString)
		if want := (values.Values{"key": backslash.ReplaceAllString(text, "$1")}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %q, %v; want %q", text, got, err, want)
		}
	})
}
