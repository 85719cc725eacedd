package k3s

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// valueLayers lists a chart's values, weakest first.
func valueLayers(chart *helmv1.HelmChart, config helmv1.HelmChartConfigSpec) []release.ValueLayer {
	return slices.Concat(
		fileLayers("spec", chart.Name, chart.Spec.ValueSources),
		fileLayers("the HelmChartConfig's spec", chart.Name, config.ValueSources),
		setLayers(chart.Spec.Set),
	)
}

func fileLayers(spec, chartName string, sources helmv1.ValueSources) (layers []release.ValueLayer) {
	if sources.ValuesContent != "" {
		layers = append(layers, release.ValueLayer{Field: spec + ".valuesContent", Text: []byte(sources.ValuesContent)})
	}
	if sources.Values != nil && len(sources.Values.Raw) > 0 {
		layers = append(layers, release.ValueLayer{Field: spec + ".values", Text: sources.Values.Raw})
	}
	for i, secret := range sources.ValuesSecrets {
		if secret.Name == "" || secret.Name == valuesCopyPrefix+chartName {
			continue
		}
		field := fmt.Sprintf("%s.valuesSecrets[%d]", spec, i)
		for _, key := range secret.Keys {
			from := &v1alpha1.ValuesSource{Kind: manifest.Secret.Kind, Name: secret.Name, Key: key}
			from.Optional = secret.IgnoreUpdates
			layers = append(layers, release.ValueLayer{Field: field, From: from, Unwatched: secret.IgnoreUpdates})
		}
	}
	return layers
}

// setLayers puts typed entries first, because Helm applies every --set before any --set-string.
func setLayers(set map[string]intstr.IntOrString) []release.ValueLayer {
	var typed, text []release.ValueLayer
	for _, key := range slices.Sorted(maps.Keys(set)) {
		field, value := "spec.set["+key+"]", set[key]
		if value.Type == intstr.Int || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value.StrVal)) {
			typed = append(typed, release.ValueLayer{Field: field, Set: key + "=" + value.String()})
		} else {
			text = append(text, release.ValueLayer{Field: field, SetString: key + "=" + escapeCommas(value.StrVal)})
		}
	}
	return append(typed, text...)
}

// escapeCommas keeps Helm from splitting a value. A comma that is escaped already stays as it is.
func escapeCommas(value string) string {
	var result strings.Builder
	escaped := false
	for _, character := range value {
		if character == ',' && !escaped {
			result.WriteByte('\\')
		}
		escaped = character == '\\' && !escaped
		result.WriteRune(character)
	}
	return result.String()
}
