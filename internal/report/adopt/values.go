package adopt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release/records"
)

// escapeKey makes a key one step of a path for helm --set.
var escapeKey = strings.NewReplacer(`\`, `\\`, ".", `\.`, ",", `\,`, "=", `\=`, "[", `\[`).Replace

// The keys of the Secret of values.
const valuesKey, integersKey = "values.yaml", "integers"

func (d *Draft) writeValues(record *records.Record, rendered rendered, inline bool) (err error) {
	var all values.Values
	decoder := json.NewDecoder(bytes.NewReader(record.Config))
	decoder.UseNumber()
	if len(record.Config) > 0 && decoder.Decode(&all) != nil {
		return errors.New("the values in its record are not a map")
	}
	if !inline {
		return d.writeSecret(all, rendered)
	}
	spec, hidden := &d.Release.Spec, d.takeSecrets(all, "", false, rendered)
	if spec.Set = takeIntegers(all, "", rendered); len(spec.Set) > 0 {
		d.note("spec.set has the integers that were given with --set. From YAML, a template would print them as floats.")
	}
	if spec.ValuesYAML, err = textOf(all); err != nil {
		return err
	}
	return d.writeSecret(hidden, rendered)
}

func (d *Draft) writeSecret(hidden values.Values, rendered rendered) error {
	if len(hidden) == 0 {
		return nil
	}
	integers := takeIntegers(hidden, "", rendered)
	text, err := textOf(hidden)
	if err != nil {
		return err
	}
	d.Secret = &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Release.Namespace, Name: secretPrefix + d.Release.Name},
		Data:       map[string][]byte{valuesKey: []byte(text)},
	}
	spec := &d.Release.Spec
	spec.ValuesFrom = []v1alpha1.ValuesSource{{Kind: "Secret", Name: d.Secret.Name}}
	if len(integers) > 0 {
		d.Secret.Data[integersKey] = []byte(strings.Join(integers, "\n"))
		spec.ValuesFrom = append(spec.ValuesFrom,
			v1alpha1.ValuesSource{Kind: "Secret", Name: d.Secret.Name, Key: integersKey, Set: true})
		d.note("The Secret's key %q has the integers that were given with --set. "+
			"From YAML, a template would print them as floats.", integersKey)
	}
	return nil
}

// takeSecrets moves the secret values out of tree. sensitive is set below a key such as "credentials".
func (d *Draft) takeSecrets(tree values.Values, prefix string, sensitive bool, rendered rendered) values.Values {
	taken := values.Values{}
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		judgedAs := key
		if sensitive && !referenceKey.MatchString(key) {
			judgedAs = "secret"
		}
		path := prefix + escapeKey(key)
		switch child, isMap := tree[key].(values.Values); {
		case rendered.reveals(key):
			taken[key], path = tree[key], prefix+"*"
		case isMap:
			below := d.takeSecrets(child, path+".", looksSecret(judgedAs), rendered)
			if len(below) > 0 {
				if taken[key] = below; len(child) == 0 {
					delete(tree, key)
				}
			}
			continue
		case rendered.isSecret(judgedAs, tree[key]):
			taken[key] = tree[key]
		default:
			continue
		}
		d.SecretPaths = append(d.SecretPaths, path)
		delete(tree, key)
	}
	return taken
}

// takeIntegers moves out of a value the numbers that were integers, and returns them as assignments.
// A record does not tell those from floats, but what the templates printed does.
func takeIntegers(value any, path string, rendered rendered) (assignments []string) {
	switch value := value.(type) {
	case values.Values:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key == "" {
				continue // No path leads through it.
			}
			found := takeIntegers(value[key], strings.TrimPrefix(path+"."+escapeKey(key), "."), rendered)
			child, isMap := value[key].(values.Values)
			if _, isNumber := value[key].(json.Number); len(found) > 0 && (isNumber || (isMap && len(child) == 0)) {
				delete(value, key)
			}
			assignments = append(assignments, found...)
		}
	case []any:
		for i, item := range value {
			found := takeIntegers(item, fmt.Sprintf("%s[%d]", path, i), rendered)
			if _, isNumber := item.(json.Number); isNumber && len(found) > 0 {
				value[i] = nil // It keeps the place.
			}
			assignments = append(assignments, found...)
		}
	case json.Number:
		_, err := value.Int64()
		text, asFloat := value.String(), printedAsFloat(value)
		if err == nil && asFloat != text && !strings.Contains(rendered.text, asFloat) && strings.Contains(rendered.text, text) {
			return []string{path + "=" + text}
		}
	}
	return assignments
}

func printedAsFloat(number json.Number) string {
	float, _ := number.Float64()
	return fmt.Sprint(float)
}

// textOf writes a values file. It falls back on JSON where YAML would read back as something else.
func textOf(tree values.Values) (string, error) {
	if len(tree) == 0 {
		return "", nil
	}
	if text, err := yaml.Marshal(tree); err == nil {
		if parsed, err := values.Parse(text); err == nil && reflect.DeepEqual(parsed, values.AsStored(tree)) {
			return string(text), nil
		}
	}
	text, err := json.MarshalIndent(tree, "", "  ")
	return string(text) + "\n", err
}
