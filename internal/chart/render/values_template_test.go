package render

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/chart/values"
)

func TestTemplatingLeavesOtherValuesAsTheyAre(t *testing.T) {
	pieces := []string{
		"a", " ", "\n", "\r", "\t", "#", ":", "-", "'", `"`, `\`, "$", "}", "{{", "é", "😀", "\u0085", "\u2028", "---", "yes",
		"null", "~", "1", "0", ".", "e", "x", "<<", "2001-01-01",
	}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(parts []string) string {
		return strings.Join(parts, "")
	}).
		Filter(func(text string) bool { return !strings.Contains(text, "${") })
	scalar := rapid.OneOf(text.AsAny(), rapid.Float64Range(-1e18, 1e18).AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil))
	rapid.Check(t, func(t *rapid.T) {
		other := values.Values{
			text.Draw(t, "key"): scalar.Draw(t, "value"), "list": []any{scalar.Draw(t, "item"), values.Values{}},
		}
		template := ValuesTemplate{
			Values: values.Values{"name": "${ .Name }", "other": other}, Variables: map[string]any{"Name": "edge"},
		}
		got, err := template.expand()
		if want := (values.Values{"name": "edge", "other": other}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
	})
}
