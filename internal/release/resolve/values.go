package resolve

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

const defaultValuesKey = "values.yaml"

func (r *reader) mergeLayers(ctx context.Context, layers []release.ValueLayer) (values.Values, error) {
	merged := values.Values{}
	trees := map[string]values.Values{}
	for _, layer := range layers {
		if layer.From != nil && (layer.From.Set || layer.SetPath != "") {
			if err := r.assignFrom(ctx, merged, layer); err != nil {
				return nil, err
			}
			continue
		}
		if layer.Set != "" || layer.SetString != "" {
			if err := values.Assign(merged, layer.Set, layer.SetString); err != nil {
				return nil, fault.Permanent(release.ReasonValuesInvalid, "correct %s: %w", layer.Field, err)
			}
			if err := CheckDecrypted(merged, layer.Field); err != nil {
				return nil, err
			}
			continue
		}
		if !layer.Again || trees[layer.Field] == nil {
			var err error
			if trees[layer.Field], err = r.readLayer(ctx, layer); err != nil {
				return nil, err
			}
		}
		merged = values.Merge(merged, trees[layer.Field])
	}
	return merged, nil
}

func (r *reader) readLayer(ctx context.Context, layer release.ValueLayer) (values.Values, error) {
	text, origin := layer.Text, layer.Field
	if from := layer.From; from != nil {
		var found bool
		var err error
		if text, found, err = r.readValuesKey(ctx, layer); err != nil || !found {
			return nil, err
		}
		origin = fmt.Sprintf("%s (key %s of %s %s)", layer.Field, cmp.Or(from.Key, defaultValuesKey), from.Kind, from.Name)
	}
	var parsed values.Values
	var err error
	if layer.From != nil && layer.From.TargetPath != "" {
		parsed, err = values.At(layer.From.TargetPath, string(text))
	} else {
		parsed, err = values.Parse(text)
	}
	if err != nil {
		return nil, fault.Permanent(release.ReasonValuesInvalid, "correct %s: %w", origin, err)
	}
	if err := CheckDecrypted(parsed, origin); err != nil {
		return nil, err
	}
	if layer.IsSecret() {
		r.secrets.Add(string(text))
		r.secrets.AddValues(parsed)
	}
	return parsed, nil
}

func (r *reader) readValuesKey(ctx context.Context, layer release.ValueLayer) (text []byte, found bool, err error) {
	from, namespace, read := layer.From, r.intent.KeyOf(layer).Namespace, r.readInHub
	if from.TargetClusterNamespace != "" {
		read = r.readInTarget
	}
	entries, err := read(ctx, r.intent.KeyOf(layer))
	key := cmp.Or(from.Key, defaultValuesKey)
	text, found = entries[key]
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, false, fmt.Errorf("%s: %w", layer.Field, err)
	case found || from.Optional:
		return text, found, nil
	case err != nil:
		return nil, false, fault.Permanent(release.ReasonReferenceMissing,
			"%s: %s %s/%s does not exist; create it, or "+remedy.MarkOptional,
			layer.Field, from.Kind, namespace, from.Name)
	}
	return nil, false, fault.Permanent(release.ReasonReferenceMissing,
		"%s: %s %s/%s has no key %s, only [%s]; add it, or name another key",
		layer.Field, from.Kind, namespace, from.Name, key, strings.Join(slices.Sorted(maps.Keys(entries)), ", "))
}

// assignFrom applies a layer whose assignments are in a Secret or ConfigMap.
func (r *reader) assignFrom(ctx context.Context, merged values.Values, layer release.ValueLayer) error {
	text, found, err := r.readValuesKey(ctx, layer)
	if err != nil || !found {
		return err
	}
	assign := func(tree values.Values) error { return values.AssignLines(tree, text) }
	if layer.SetPath != "" {
		assign = func(tree values.Values) error {
			return values.AssignAt(tree, layer.SetPath, string(text), layer.Literal)
		}
	}
	own := values.Values{}
	for _, tree := range []values.Values{merged, own} {
		if err := assign(tree); err != nil {
			return fault.Permanent(release.ReasonValuesInvalid,
				"correct %s (%s %s): %w", layer.Field, layer.From.Kind, layer.From.Name, err)
		}
	}
	if layer.IsSecret() {
		r.secrets.AddValues(own)
	}
	return CheckDecrypted(own, layer.Field)
}

// DecryptRemedy follows the news that something is encrypted.
const DecryptRemedy = "Pawl does not decrypt; put the decrypted values in a Secret, and refer to that"

// CheckDecrypted refuses values that SOPS has encrypted.
func CheckDecrypted(layer values.Values, origin string) error {
	if path := values.Encrypted(layer); path != "" {
		return fault.Permanent(release.ReasonValuesInvalid, "%s in %s is encrypted by SOPS, and %s", path, origin, DecryptRemedy)
	}
	return nil
}

// Reuses reports whether earlier values carry on. Given none, the controller
// before Pawl reused the last ones, so those stay until someone declares values.
func (i *Inputs) Reuses(v *release.View) bool {
	if !v.Intent.ReusesValues || len(i.Values) > 0 || len(v.History.Live()) == 0 {
		return false
	}
	last := lastAsDeclared(v).Operation
	return last == nil || last.ReusesValues
}

// ToDeploy returns the values of the next revision.
func (i *Inputs) ToDeploy(ctx context.Context, v *release.View) (values.Values, error) {
	if !i.Reuses(v) {
		return i.Values, nil
	}
	last := lastAsDeclared(v)
	record, err := v.Load(ctx, last)
	if err != nil {
		return nil, err
	}
	// Helm drops the operation from a record that it rewrites. The stamp still shows whether these values were declared.
	stored := record.Values()
	if digest, _ := digestOfValues(stored, v.Intent); last.Stamped() && last.Stamp.Inputs.Values == digest {
		return i.Values, nil
	}
	return stored, nil
}

// lastAsDeclared passes over the revisions that a person has made since Pawl's last one.
func lastAsDeclared(v *release.View) records.Entry {
	if !v.Intent.Inherits(v.History) {
		for _, entry := range slices.Backward(v.History) {
			if entry.Stamped() {
				return entry
			}
		}
	}
	return v.History.Head()
}
