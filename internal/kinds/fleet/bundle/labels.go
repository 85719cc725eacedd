package bundle

import (
	"maps"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/chart/values"
)

// labelReference starts a value that stands for a cluster's label, in the form that is older than ${ }.
const labelReference = "global.fleet.clusterLabels."

// VisibleLabels returns the labels of a cluster that Fleet shows to templates.
func VisibleLabels(labels map[string]string) map[string]string {
	return visible(labels, "fleet.cattle.io/", "management.cattle.io/")
}

// VisibleAnnotations returns the annotations of a cluster that Fleet shows to templates.
func VisibleAnnotations(annotations map[string]string) map[string]string { return visible(annotations) }

func visible(entries map[string]string, exempt ...string) map[string]string {
	shown := maps.Clone(entries)
	maps.DeleteFunc(shown, func(key, _ string) bool {
		return (strings.HasPrefix(key, "kubectl.kubernetes.io/") || strings.Contains(key, "cattle.io/")) &&
			!slices.ContainsFunc(exempt, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return shown
}

// labelValues returns the least that, merged on top of all, replaces each reference to a label. It is nil if there is none.
func labelValues(all values.Values, labels map[string]string) values.Values {
	changes := values.Values{}
	for key, value := range all {
		switch value := value.(type) {
		case string:
			if label, refers := strings.CutPrefix(value, labelReference); refers {
				changes[key] = labels[label]
			}
		case values.Values:
			if below := labelValues(value, labels); below != nil {
				changes[key] = below
			}
		case []any:
			if list := labelList(value, labels); list != nil {
				changes[key] = list
			}
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return changes
}

// labelList returns the whole list if it changes, since lists do not merge. Fleet looks only into its maps.
func labelList(list []any, labels map[string]string) []any {
	var changed []any
	for i, item := range list {
		entries, _ := item.(values.Values)
		if below := labelValues(entries, labels); below != nil {
			if changed == nil {
				changed = slices.Clone(list)
			}
			changed[i] = values.Merge(entries, below)
		}
	}
	return changed
}
