package render

import (
	"maps"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// helm3Values are the values that Helm 3 shows to templates. A null stays, unless it overrides a default.
func helm3Values(chart *chartv2.Chart, given map[string]any) (common.Values, error) {
	merged, err := valuesutil.MergeValues(chart, given)
	if err != nil {
		return nil, unmergeableValues(err)
	}
	dropOverrides(merged, chart, []map[string]any{given})
	return merged, nil
}

// dropOverrides removes from merged the nulls that the layers above a chart put over its defaults.
func dropOverrides(merged map[string]any, chart *chartv2.Chart, above []map[string]any) {
	own := maps.Clone(chart.Values)
	for _, subchart := range chart.Dependencies() {
		var layers []map[string]any
		for _, layer := range append(above, chart.Values) {
			layers = append(layers, table(layer, subchart.Name()))
		}
		dropOverrides(table(merged, subchart.Name()), subchart, layers)
		delete(own, subchart.Name())
	}
	for _, layer := range above {
		dropNulls(merged, layer, own)
	}
}

func dropNulls(merged, layer, defaults map[string]any) {
	for key, value := range layer {
		if _, hasDefault := defaults[key]; hasDefault && value == nil && merged[key] == nil {
			delete(merged, key)
		}
		dropNulls(table(merged, key), table(layer, key), table(defaults, key))
	}
}

// table returns the map under a key, or nil.
func table(values map[string]any, key string) map[string]any {
	found, _ := values[key].(map[string]any)
	return found
}

// trimAsHelm3 also drops the blank lines at the end of a file, which count in a block scalar that begins with |+.
func trimAsHelm3(documents []document) {
	for i := range documents {
		documents[i].text = strings.TrimSpace(documents[i].text)
	}
}
