package resolve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Users' records hold these digests, so the way in which they are computed never changes.

// sourceDigest leaves out how the source is reached, which does not change the chart.
func sourceDigest(ref source.Ref) records.Digest {
	if ref.Git != nil {
		return gitDigest(*ref.Git)
	}
	if artifact := ref.Artifact; artifact != nil {
		return records.DigestOf("artifact", ref.Digest, artifact.Version, artifact.Build)
	}
	return records.DigestOf(strings.TrimRight(ref.Repo, "/"), ref.Name, ref.Version, ref.URL, string(ref.Content), ref.Digest)
}

// A new field of GitSource must be left out of its JSON when empty.
func gitDigest(git v1alpha1.GitSource) records.Digest {
	git.WebhookSecretRef, git.Dependencies = nil, v1alpha1.GitDependencies{Skip: git.Dependencies.Skip}
	git.FleetRules = false          // Stored digests were made without it.
	encoded, _ := json.Marshal(git) // It holds only plain values.
	return records.DigestOf("git", string(encoded))
}

func digestOfValues(merged values.Values, intent *release.Intent) (records.Digest, error) {
	digest, err := valuesDigest(merged, intent.Patches, intent.Force)
	if err != nil {
		return "", err
	}
	return withShaping(digest, intent), nil
}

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
	if intent.PostRender != nil {
		encoded, _ := json.Marshal(intent.PostRender) // It holds only plain values.
		parts = append(parts, "postRender", string(encoded))
	}
	if len(parts) == 0 {
		return digest
	}
	return records.DigestOf(append(parts, string(digest))...)
}
