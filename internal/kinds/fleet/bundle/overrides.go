package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
)

// DefaultAccount is the one that Fleet acts as in a cluster that has it, unless a bundle names another.
func DefaultAccount(cluster *fleetv1.Cluster) v1alpha1.ServiceAccountRef {
	namespace := cmp.Or(cluster.Spec.AgentNamespace, "cattle-fleet-system")
	return v1alpha1.ServiceAccountRef{Namespace: namespace, Name: "fleet-default", Optional: true}
}

// variant is the bundle as one combination of customizations leaves it.
type variant struct {
	name string
	// custom is those customizations folded together, and merged is that on top of the base.
	custom, merged options
	spec           v1alpha1.ReleaseSpec
	// templated is false if templating is off or would change nothing, which saves running it for each cluster.
	templated bool
}

func (b *Bundle) variant(customizations []int, in Input) (*variant, error) {
	v := &variant{}
	var names []string
	for _, i := range customizations {
		customization := b.config.Customizations[i]
		names = append(names, cmp.Or(customization.Name, fmt.Sprintf("target%03d", i)))
		if b.config.Mode == allMatches {
			v.custom = merge(v.custom, customization.options)
		} else {
			v.custom = customization.options
		}
	}
	v.name, v.merged = strings.Join(names, "+"), merge(b.base(in.repo()), v.custom)
	helm := v.merged.helm()
	text, err := valuesText(helm.Values)
	if err != nil {
		return nil, b.origin.problem("its values cannot be written as YAML: %v", err)
	}
	v.templated = !helm.DisablePreProcess && (strings.Contains(text, "${") || len(helm.TemplateValues) > 0)
	v.spec, err = b.releaseSpec(v.merged, in)
	return v, err
}

// setting is all that decides a cluster's Release, apart from labels in values.
type setting struct {
	*variant
	// unlabelled clusters get no templating, as in Fleet.
	unlabelled bool
	local      bool
	// account is zero where that of the cluster's kubeConfig applies.
	account v1alpha1.ServiceAccountRef
}

// fill writes the template from the top level, so that no cluster's coming or going changes it,
// and one override for each set of clusters that differ from it alike.
func (b *Bundle) fill(spec *v1alpha1.ReleaseSetSpec, targets []target, in Input, warnings *problems) error {
	top, err := b.variant(nil, in)
	if err != nil {
		return err
	}
	spec.Template.Spec = *top.spec.DeepCopy()
	if spec.Template.Spec.ValuesYAML, err = valuesText(top.merged.helm().Values); err != nil {
		return err
	}
	spec.Templating.Values = overlaid(top.merged.helm().TemplateValues)
	if top.templated {
		spec.Templating.Enabled = new(true)
	}

	variants := map[string]*variant{fmt.Sprint([]int(nil)): top}
	var settings grouping[setting]
	var labelled grouping[string]
	var unlabelled []string
	awaited := map[string]string{}
	for _, target := range targets {
		combination := fmt.Sprint(target.customizations)
		if variants[combination] == nil {
			if variants[combination], err = b.variant(target.customizations, in); err != nil {
				return err
			}
		}
		next, labels := setting{variant: variants[combination], local: target.Name == in.Local}, VisibleLabels(target.Labels)
		if account := DefaultAccount(target.Cluster); next.merged.ServiceAccount != "" {
			next.account = v1alpha1.ServiceAccountRef{Namespace: account.Namespace, Name: next.merged.ServiceAccount}
		} else if next.local {
			next.account = account
		}
		if digest, known := in.Digests[target.Name]; known && next.templated {
			// Templates read the pawl.dev Cluster, which changes a moment before or after this set.
			awaited[target.Name] = digest
		}
		if changes := labelValues(next.merged.helm().Values, labels); len(labels) == 0 && (next.templated || changes != nil) {
			next.unlabelled, unlabelled = true, append(unlabelled, target.Name)
		} else if changes != nil {
			text, err := valuesText(changes)
			if err != nil {
				return err
			}
			labelled.add(text, target.Name)
		}
		settings.add(next, target.Name)
	}
	if len(awaited) > 0 {
		spec.AwaitClusters = awaited
	}
	if len(unlabelled) > 0 {
		warnings.add(b.origin.key("helm").problem(
			"values are not templated for %s, since Fleet skips that for a cluster with no labels; give it any label",
			some(unlabelled)))
	}

	if spec.Overrides, err = settingOverrides(settings, top); err != nil {
		return err
	}
	for _, text := range labelled.keys {
		spec.Overrides = append(spec.Overrides, v1alpha1.Override{Clusters: named(labelled.clusters[text]), ValuesYAML: text})
	}
	return nil
}

// settingOverrides also joins the settings that come out equal.
func settingOverrides(settings grouping[setting], top *variant) ([]v1alpha1.Override, error) {
	const maxName = 253
	var overrides []v1alpha1.Override
	positions := map[string]int{}
	for _, setting := range settings.keys {
		override, err := setting.override(top)
		if err != nil {
			return nil, err
		}
		if override.ValuesYAML == "" && override.Spec == nil && override.Templating.Enabled == nil &&
			override.Templating.Values == nil && override.RemoteServiceAccount == nil {
			continue
		}
		encoded, err := json.Marshal(override)
		if err != nil {
			return nil, err
		}
		if i, seen := positions[string(encoded)]; seen {
			overrides[i].Clusters[0].Names = append(overrides[i].Clusters[0].Names, settings.clusters[setting]...)
			continue
		}
		override.Name, override.Clusters = fmt.Sprintf("%.*s", maxName, setting.name), named(settings.clusters[setting])
		positions[string(encoded)], overrides = len(overrides), append(overrides, override)
	}
	return overrides, nil
}

func (s setting) override(top *variant) (override v1alpha1.Override, err error) {
	if override.ValuesYAML, err = valuesText(s.custom.helm().Values); err != nil {
		return override, err
	}
	override.Templating.Values = overlaid(s.custom.helm().TemplateValues)
	if templated := s.templated && !s.unlabelled; templated != top.templated {
		override.Templating.Enabled = &templated
	}
	spec := s.spec
	if s.local {
		spec.TargetServiceAccount = &s.account
	} else if s.account.Name != "" {
		override.RemoteServiceAccount = &s.account
	}
	override.Spec, err = difference(top.spec, spec)
	return override, err
}

// difference returns a JSON merge patch, or nil if there is nothing to patch.
func difference(from, to v1alpha1.ReleaseSpec) (*runtime.RawExtension, error) {
	before, beforeErr := json.Marshal(from)
	after, afterErr := json.Marshal(to)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return &runtime.RawExtension{Raw: patch}, nil
}

func valuesText(tree values.Values) (string, error) {
	if len(tree) == 0 {
		return "", nil
	}
	text, err := yaml.Marshal(tree)
	return string(text), err
}

// grouping collects clusters by key, and keeps the keys in the order of their first clusters.
type grouping[K comparable] struct {
	keys     []K
	clusters map[K][]string
}

func (g *grouping[K]) add(key K, cluster string) {
	if g.clusters == nil {
		g.clusters = map[K][]string{}
	}
	if g.clusters[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.clusters[key] = append(g.clusters[key], cluster)
}
