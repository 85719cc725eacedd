package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/chart/values"
)

// Versions of Helm differ in the white space around a separator, and in what they make of two in a row.
func FuzzSplitDocuments(f *testing.F) {
	f.Add("\n---\na: 1\n--- # note\nb: |\n  ---\n\n---c: 3\r\n---\r\n")
	f.Add("---\n---\na: 1\n----\n")
	f.Fuzz(func(t *testing.T, text string) {
		words := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "-", " ")) }
		var got, want [][]string
		for _, document := range splitDocuments(map[string]string{"a": text}) {
			got = append(got, words(document.text))
		}
		theirs := releaseutil.SplitManifests(text)
		for i := range len(theirs) {
			want = append(want, words(theirs[fmt.Sprint("manifest-", i)]))
		}
		isEmpty := func(words []string) bool { return len(words) == 0 }
		if got, want = slices.DeleteFunc(got, isEmpty), slices.DeleteFunc(want, isEmpty); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("got %q; Helm gives %q", got, want)
		}
	})
}

// A plain file's object reaches the cluster as kubectl would send it, though it is written anew and cut as a chart's output is.
func FuzzPlainYAML(f *testing.F) {
	f.Add("a: [no, 0o7, 1e3, '1', 2001-01-01, ~]\nb: |+\n  text\n\n")
	f.Add("z: |+\n \n")
	f.Add("? 1\n: &x {'<<': \"\\n---\\n\"}\nz: *x\n")
	f.Fuzz(func(t *testing.T, fields string) {
		text := "apiVersion: v1\nkind: A\n" + fields
		var want, got map[string]any
		if yaml.UnmarshalStrict([]byte(text), &want) != nil || strings.Contains(fields, "...") {
			return
		}
		if documents, err := decodeDocuments([]byte(text)); err == nil && len(documents) > 1 || err != nil {
			return
		}
		written, err := new(PlainYAML).objectsIn(File{"a.yaml", []byte(text)})
		if err != nil {
			if strings.ContainsAny(text, "\u00a0\u2007\u202f") {
				return
			}
			t.Fatal(err)
		}
		documents := splitDocuments(map[string]string{"a": string(written)})
		if len(documents) != 1 || yaml.Unmarshal([]byte(documents[0].complete()), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v from %q, want %#v", got, written, want)
		}
	})
}

// A template changes no value but its own.
func FuzzValuesTemplate(f *testing.F) {
	f.Add(`{"a": ["no", "1e3", " x", "a\n\n", null, 1.5], "<<": {"on": "~"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var others values.Values
		if json.Unmarshal([]byte(text), &others) != nil || others == nil || strings.Contains(fmt.Sprint(others), "${") {
			return
		}
		template := ValuesTemplate{Values: values.Values{"a": `${ "x" }`, "others": others}}
		got, err := template.expand()
		if want := (values.Values{"a": "x", "others": others}); err != nil || !reflect.DeepEqual(values.AsStored(got), want) {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
	})
}

// The check of an archive's size passes whatever small one Helm loads.
func FuzzArchiveNames(f *testing.F) {
	for _, top := range []string{"demo/", "/", "../", `demo\`, "./"} {
		f.Add(top, "templates/a.yaml")
	}
	f.Fuzz(func(t *testing.T, top, name string) {
		names := []string{top + "Chart.yaml", top + name}
		if strings.Contains(top+name, "\x00") || strings.HasSuffix(names[1], "/") || len(top+name) > 500 {
			return
		}
		archive := tarball(files{names[1]: "a: 1", names[0]: chartYAML}, names, time.Unix(1e9, 0))
		_, want := loader.LoadArchive(bytes.NewReader(archive))
		if _, err := loadChart("", archive); (err == nil) != (want == nil) {
			t.Fatalf("got %v; Helm gives %v", err, want)
		}
	})
}
