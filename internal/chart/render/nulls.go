package render

import (
	"maps"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// withSubchartTables lets a null in a chart's values.yaml remove a default of its subchart, as it does in Helm 3.
// Helm 4 drops that null too early unless the supplied values have a table for the subchart, so this adds an empty one.
func withSubchartTables(chart *chartv2.Chart, supplied map[string]any) map[string]any {
	all := map[string]any{}
	maps.Copy(all, supplied)
	for _, subchart := range chart.Dependencies() {
		given, isGiven := supplied[subchart.Name()]
		table, isTable := given.(map[string]any)
		if isGiven && !isTable {
			continue
		}
		if table = withSubchartTables(subchart, table); len(table) > 0 || removesDefaultOf(subchart, chart.Values) {
			all[subchart.Name()] = table
		}
	}
	return all
}

// removesDefaultOf reports whether a parent's values have a null for a default of a subchart, or of one below it.
func removesDefaultOf(subchart *chartv2.Chart, parents map[string]any) bool {
	overrides, _ := parents[subchart.Name()].(map[string]any)
	return hasNullFor(subchart.Values, overrides) ||
		slices.ContainsFunc(subchart.Dependencies(), func(below *chartv2.Chart) bool { return removesDefaultOf(below, overrides) })
}

func hasNullFor(defaults, overrides map[string]any) bool {
	for key, override := range overrides {
		table, _ := override.(map[string]any)
		below, _ := defaults[key].(map[string]any)
		if (override == nil && defaults[key] != nil) || hasNullFor(below, table) {
			return true
		}
	}
	return false
}
