package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const defaultValuesKey = "values.yaml"

// inputs are a declaration's values and credentials, with its references followed.
type inputs struct {
	values values.Values
	// watched is values without the layers whose changes cause no upgrade, or nil if there are none.
	watched values.Values
	digests records.Inputs
	// err is set if the values cannot be read. That stops neither a running operation nor an uninstall.
	err error

	chart       source.Ref
	credentials source.Credentials
	// credentialsVersion changes when they do.
	credentialsVersion string
	// accessErr matters only once a chart must be fetched.
	accessErr error
}

func (p *pass) readInputs(ctx context.Context) inputs {
	read := inputs{values: values.Values{}, chart: p.intent.Chart, err: p.intent.Invalid}
	if read.err != nil {
		return read
	}
	if p.intent.Access != nil {
		read.accessErr = p.addAccess(ctx, &read)
	}
	read.credentials = read.credentials.Within(egress.For(p.intent.MayUseMachine()))
	if read.digests.Source = sourceDigest(read.chart); p.intent.KeepVersions != "" {
		read.digests.Source = records.DigestOf(string(read.digests.Source), p.intent.KeepVersions)
	}
	if read.values, read.err = p.mergeLayers(ctx, p.intent.Values); read.err != nil {
		return read
	}
	watched := read.values
	if layers := slices.DeleteFunc(slices.Clone(p.intent.Values), func(layer release.ValueLayer) bool { return layer.Unwatched }); len(layers) < len(p.intent.Values) {
		if watched, read.err = p.mergeLayers(ctx, layers); read.err != nil {
			return read
		}
		read.watched = watched
	}
	read.digests.Values, read.err = p.digestOfValues(watched)
	return read
}

func (p *pass) digestOfValues(merged values.Values) (records.Digest, error) {
	digest, err := valuesDigest(merged, p.intent.Patches, p.intent.Force)
	if err != nil {
		return "", err
	}
	return withShaping(digest, p.intent), nil
}

// withShaping adds the settings that change a revision's objects as patches do. Where none is set, it changes nothing.
func withShaping(digest records.Digest, intent *release.Intent) records.Digest {
	var parts []string
	add := func(name string, entries map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			parts = append(parts, name, key, entries[key])
		}
	}
	if intent.ForceNamespace {
		parts = append(parts, "forceNamespace")
	}
	if metadata := intent.NamespaceMetadata; metadata != nil {
		add("label", metadata.Labels)
		add("annotation", metadata.Annotations)
	}
	if kustomization := intent.Kustomization; kustomization != nil {
		parts = append(parts, "dir", kustomization.Dir)
		add("file", kustomization.Files)
	}
	if len(parts) == 0 {
		return digest
	}
	return records.DigestOf(append(parts, string(digest))...)
}

func (p *pass) mergeLayers(ctx context.Context, layers []release.ValueLayer) (values.Values, error) {
	merged := values.Values{}
	for _, layer := range layers {
		if layer.From != nil && layer.From.Set {
			if err := p.assignFrom(ctx, merged, layer); err != nil {
				return nil, err
			}
			continue
		}
		if layer.Set != "" || layer.SetString != "" {
			if err := values.Assign(merged, layer.Set, layer.SetString); err != nil {
				return nil, fault.Permanent(release.ReasonValuesInvalid, "correct %s: %w", layer.Field, err)
			}
			if err := checkDecrypted(merged, layer.Field); err != nil {
				return nil, err
			}
			continue
		}
		parsed, err := p.readLayer(ctx, layer)
		if err != nil {
			return nil, err
		}
		merged = values.Merge(merged, parsed)
	}
	return merged, nil
}

// Users' records hold this digest, so the way in which it is computed never changes.
func valuesDigest(merged values.Values, patches []render.Patch, force string) (records.Digest, error) {
	canonical, err := json.Marshal(merged)
	if err != nil {
		return "", fault.Permanent(release.ReasonValuesInvalid, "the values cannot be stored as JSON; remove any .nan or .inf")
	}
	parts := []string{string(canonical), force}
	for _, patch := range patches {
		target := cmp.Or(patch.Target, &render.Target{})
		parts = append(parts, manifest.Canonical(patch.Patch), fmt.Sprint(patch.Target != nil),
			target.Group, target.Version, target.Kind, target.Name, target.Namespace, target.LabelSelector, target.AnnotationSelector)
	}
	// JSON does not tell an integer from a float, and templates do.
	return records.DigestOf(append(parts, values.IntegerPaths(merged)...)...), nil
}

func (p *pass) readLayer(ctx context.Context, layer release.ValueLayer) (values.Values, error) {
	text, origin := layer.Text, layer.Field
	if from := layer.From; from != nil {
		var found bool
		var err error
		if text, found, err = p.readValuesKey(ctx, layer); err != nil || !found {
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
	if err := checkDecrypted(parsed, origin); err != nil {
		return nil, err
	}
	if layer.From != nil && layer.From.Kind == manifest.Secret.Kind {
		p.secrets.Add(string(text))
		p.secrets.AddValues(parsed)
	}
	return parsed, nil
}

func (p *pass) readValuesKey(ctx context.Context, layer release.ValueLayer) (text []byte, found bool, err error) {
	from, namespace, read := layer.From, p.intent.KeyOf(layer).Namespace, references{p}.read
	if from.TargetClusterNamespace != "" {
		read = p.readInTarget
	}
	entries, err := read(ctx, p.intent.KeyOf(layer))
	key := cmp.Or(from.Key, defaultValuesKey)
	text, found = entries[key]
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, false, fmt.Errorf("%s: %w", layer.Field, err)
	case found || from.Optional:
		return text, found, nil
	case err != nil:
		return nil, false, fault.Permanent(release.ReasonReferenceMissing, "%s: %s %s/%s does not exist; create it, or mark the entry optional",
			layer.Field, from.Kind, namespace, from.Name)
	}
	return nil, false, fault.Permanent(release.ReasonReferenceMissing, "%s: %s %s/%s has no key %s, only [%s]; add it, or name another key",
		layer.Field, from.Kind, namespace, from.Name, key, strings.Join(slices.Sorted(maps.Keys(entries)), ", "))
}

func (p *pass) addAccess(ctx context.Context, read *inputs) error {
	entries, err := p.intent.Access(ctx, references{p}, &read.chart)
	if err != nil {
		read.credentialsVersion = string(records.DigestOf(err.Error()))
		return err
	}
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		parts = append(parts, key, string(entries[key]))
		p.secrets.Add(string(entries[key]))
	}
	read.credentialsVersion = string(records.DigestOf(parts...))
	read.credentials, err = source.CredentialsFromSecret(entries)
	return err
}
