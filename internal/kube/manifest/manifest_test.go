package manifest

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/fault"
)

func mustParse(t rapid.TB, text string) []*Object {
	t.Helper()
	objects, err := Parse(text, "test")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return objects
}

func TestParseReadsObjectsHoweverTheyAreSaved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []*Object
		text := rapid.SampledFrom([]string{"", "\ufeff", "# only a comment\n"}).Draw(t, "start")
		for i, value := range rapid.SliceOf(rapid.StringMatching(`[ -~\n]{0,20}`)).Draw(t, "values") {
			metadata, data := map[string]any{"name": fmt.Sprint("n", i)}, map[string]any{"k": value}
			content := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
			want = append(want, &Object{Object: content})
			if rapid.Bool().Draw(t, "in a list") {
				content = map[string]any{"apiVersion": "v1", "kind": "List", "items": []any{content}}
			}
			document, err := yaml.Marshal(content)
			if err != nil {
				t.Fatal(err)
			}
			separators := []string{"---\n", "--- # why\n", "---\n---\n", "---\n# Source: a.yaml\n"}
			text += rapid.SampledFrom(separators).Draw(t, "separator") + string(document)
		}
		if rapid.Bool().Draw(t, "CRLF") {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		got := mustParse(t, text)
		if len(got) != len(want) {
			t.Fatalf("got %d objects, want %d", len(got), len(want))
		}
		for i := range want {
			if !Equal(got[i], want[i]) {
				t.Fatalf("got %v, want %v", got[i], want[i])
			}
		}
	})
}

func TestParseNamesTheFileAndTheCause(t *testing.T) {
	for document, want := range map[string]string{
		"{apiVersion: v1, kind: List, items: {kind: Pod}}": "not a list",
		"just text":                                                         "not an object",
		"{kind: Job, metadata: {name: a}}":                                  "apiVersion",
		"{apiVersion: v1, kind: Pod}":                                       "metadata.name",
		"{apiVersion: v1, kind: Pod, metadata: {name: 1}}":                  "metadata.name",
		"{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: 1}}":    "metadata.namespace",
		"{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {on: 1}}}": "quote it",
		"{apiVersion: v1, kind: Pod, metadata: {name: a, labels: [a]}}":     "not a map",
	} {
		_, err := Parse("---\n# Source: app/templates/a.yaml\n"+document, "test")
		if !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) ||
			!strings.HasPrefix(err.Error(), "app/templates/a.yaml: ") {
			t.Errorf("%s: got %v, want %q", document, err, want)
		}
	}
}

func TestEquivalentLeavesOutOnlyWhatIsUnstable(t *testing.T) {
	objects := func(documents string) []*Object {
		var text string
		for document := range strings.SplitSeq(documents, ";") {
			name, data, _ := strings.Cut(strings.TrimSpace(document), " ")
			text += fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {%s}}\n", name, data)
		}
		return mustParse(t, text)
	}
	for _, c := range []struct {
		stored, first, second string
		want                  bool
	}{
		{"a k: 1", "a k: 1", "a k: 1", true},
		{"a k: 1; b k: 2", "b k: 2; a k: 1", "b k: 2; a k: 1", true},
		{"a k: 1", "a k: 2", "a k: 2", false},
		{"a k: 1, random: r0", "a k: 1, random: r1", "a k: 1, random: r2", true},
		{"a k: 0, random: r0", "a k: 1, random: r1", "a k: 1, random: r2", false},
		{"a k: 1", "a k: 1, random: r1", "a k: 1, random: r2", false},
		{"a k: 1, dropped: 1", "a k: 1", "a k: 1", false},
		{"a k: [1, r0]", "a k: [1, r1]", "a k: [1, r2]", true},
		{"a k: [1, r0, 2]", "a k: [1, r1]", "a k: [1, r2]", false},
		{"a r0: 1", "a r1: 1", "a r2: 1", true},
		{"r0 k: 1; a k: 2", "r1 k: 1; a k: 2", "r2 k: 1; a k: 2", true},
		{"old k: 1", "new k: 1", "new k: 1", false},
		{"a k: 1; b k: 1", "a k: 1", "a k: 1", false},
	} {
		if got := Equivalent(objects(c.stored), objects(c.first), objects(c.second)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestParseUnpacksEachFormOfList(t *testing.T) {
	const a, b = "{apiVersion: v1, kind: Secret, metadata: {name: a}}", "{apiVersion: v1, kind: Secret, metadata: {name: b}}"
	const asJSON = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "NAME"}, "type": "a\/b"}`
	for document, want := range map[string]string{
		"{apiVersion: v1, kind: List, metadata: {name: all}, items: [" + a + ", null, " + b + "]}":           "[Secret a Secret b]",
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: [" + a + "]}, " + b + "]}": "[Secret a Secret b]",
		"{apiVersion: v1, kind: SecretList, metadata: {name: all}, items: [{metadata: {name: a}}]}":          "[Secret a]",
		"{apiVersion: v1, kind: SecretList, metadata: {name: all}, items: []}":                               "[]",
		"{apiVersion: v1, kind: SecretList, metadata: {name: all}, items: null}":                             "[]",
		"{apiVersion: v1, kind: List, metadata: {name: all}}":                                                "[]",
		"{apiVersion: a.test/v1, kind: AllowList, metadata: {name: a}, items: [10.0.0.1]}":                   "[AllowList a]",
		"{apiVersion: a.test/v1, kind: AllowList, metadata: {name: a}, spec: {}}":                            "[AllowList a]",
		strings.Replace(asJSON, "NAME", "a", 1) + "\n" + strings.Replace(asJSON, "NAME", "b", 1):             "[Secret a Secret b]",
	} {
		var keys []Key
		for _, object := range mustParse(t, document) {
			keys = append(keys, KeyOf(object))
		}
		if got := fmt.Sprint(keys); got != want {
			t.Errorf("%s: got %s, want %s", document, got, want)
		}
	}
}

func TestDerivedNamesAreDistinctAndRepeatable(t *testing.T) {
	job := mustParse(t, "{apiVersion: batch/v1, kind: Job, metadata: {generateName: "+strings.Repeat("x", 70)+"-}}")[0]
	var first, again, later Namer
	names := map[string]bool{}
	for range 3000 {
		named, next := first.Named(job, "1"), later.Named(job, "2")
		name := named.GetName()
		if names[name] || len(name) != 63 || again.Named(job, "1").GetName() != name || Stem(next) != Stem(named) {
			t.Fatalf("got %s, and %s for another seed", name, next.GetName())
		}
		names[name] = true
	}
}
