package bundle

import (
	"cmp"
	"maps"
	"slices"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
)

// merge returns base with a customization on top, and changes neither. Keys that it does not name cannot be customized.
func merge(base, custom options) options {
	merged := base
	merged.DefaultNamespace = cmp.Or(custom.DefaultNamespace, base.DefaultNamespace)
	merged.Namespace = cmp.Or(custom.Namespace, base.Namespace)
	merged.ServiceAccount = cmp.Or(custom.ServiceAccount, base.ServiceAccount)
	merged.Kustomize.Dir = cmp.Or(custom.Kustomize.Dir, base.Kustomize.Dir)
	merged.CorrectDrift = cmp.Or(custom.CorrectDrift, base.CorrectDrift)
	merged.KeepResources = base.KeepResources || custom.KeepResources
	merged.YAML.Overlays = slices.Concat(base.YAML.Overlays, custom.YAML.Overlays)
	merged.Diff.ComparePatches = mergeBy(base.Diff.ComparePatches, custom.Diff.ComparePatches, patchKey)
	merged.Helm = new(mergeHelm(base.helm(), custom.helm()))
	return merged
}

func mergeHelm(base, custom fleetv1.HelmOptions) fleetv1.HelmOptions {
	merged := base
	merged.Chart = cmp.Or(custom.Chart, base.Chart)
	merged.Repo = cmp.Or(custom.Repo, base.Repo)
	merged.Version = cmp.Or(custom.Version, base.Version)
	merged.ReleaseName = cmp.Or(custom.ReleaseName, base.ReleaseName)
	merged.TimeoutSeconds = max(0, cmp.Or(custom.TimeoutSeconds, base.TimeoutSeconds))
	merged.Values = values.Merge(base.Values, custom.Values)
	merged.TemplateValues = overlaid(base.TemplateValues, custom.TemplateValues)
	merged.ValuesFrom = mergeBy(base.ValuesFrom, custom.ValuesFrom, sourceKey)
	merged.DisablePreProcess = base.DisablePreProcess || custom.DisablePreProcess
	merged.WaitForJobs = base.WaitForJobs || custom.WaitForJobs
	merged.Atomic = base.Atomic || custom.Atomic
	merged.Force = base.Force || custom.Force
	merged.TakeOwnership = base.TakeOwnership || custom.TakeOwnership
	return merged
}

func patchKey(p fleetv1.ComparePatch) fleetv1.ObjectMatch { return p.ObjectMatch }

// sourceKey leaves out the Secret of an entry that has both, as Fleet does.
func sourceKey(v fleetv1.ValuesFrom) (id struct{ configMap, secret fleetv1.KeyRef }) {
	if v.ConfigMap != nil {
		id.configMap = *v.ConfigMap
	} else if v.Secret != nil {
		id.secret = *v.Secret
	}
	return id
}

// mergeBy appends custom's entries, except that one whose key base has takes that entry's place.
// Of custom's entries with one key, the first counts.
func mergeBy[T any, K comparable](base, custom []T, key func(T) K) []T {
	merged, positions, seen := slices.Clone(base), map[K]int{}, map[K]bool{}
	for i, entry := range base {
		positions[key(entry)] = i
	}
	for _, entry := range custom {
		if seen[key(entry)] {
			continue
		}
		seen[key(entry)] = true
		if i, replaces := positions[key(entry)]; replaces {
			merged[i] = entry
		} else {
			merged = append(merged, entry)
		}
	}
	return merged
}

// overlaid returns the entries of all the maps, later ones winning, or nil if there are none.
func overlaid(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	if len(all) == 0 {
		return nil
	}
	return all
}
