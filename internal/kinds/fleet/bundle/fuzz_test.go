package bundle

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// Fleet reads the file with sigs.k8s.io/yaml. Pawl also takes a number for text, as it is written.
func FuzzFleetYAML(f *testing.F) {
	f.Add("defaultNamespace: a\nHELM: {chart: ., version: '1.10', values: {a: [1, no]}, atomic: yes}\nlabels: {a: b}\n")
	f.Add("x: &x {name: a, clusterSelector: {}}\ntargets:\n- <<: *x\n  doNotDeploy: true\nrolloutStrategy: {maxUnavailable: 10%}\n")
	f.Add("diff:\n  comparePatches:\n  - {kind: A, jsonPointers: [/a~1b], operations: [{op: ignore}]}\ndependsOn: [{name: b}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		var got, want config
		_, err := decode("fleet.yaml", []byte(text), &got, new(problems))
		if _, placed := errors.AsType[Problem](err); err != nil && !placed {
			t.Fatalf("%v names no file", err)
		}
		converted, wantErr := yaml.YAMLToJSON([]byte(text))
		if wantErr != nil || json.Unmarshal(converted, &want) != nil || strings.ContainsAny(text, "\u00a0\u2007\u202f") {
			return
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func FuzzReleaseName(f *testing.F) {
	f.Add("repo/Folder_1")
	f.Add(strings.Repeat("ab-", 30))
	f.Fuzz(func(t *testing.T, text string) {
		name := Normalise(text)
		if len(name) > maxReleaseName || validation.IsDNS1123Label(name) != nil || Normalise(name) != name {
			t.Fatalf("gives %q, and then %q", name, Normalise(name))
		}
	})
}
