package releaseset

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/api/v1alpha1"
)

// matcher finds which of many lists of ClusterMatches a Cluster is in. It looks names up,
// so a list for each of a thousand clusters costs no more than one.
type matcher struct {
	byName  map[string][]rule
	unnamed []rule
}

type rule struct {
	list     int
	selector labels.Selector
}

// add files entries under the number of their list. field names them in an error.
func (m *matcher) add(list int, field string, entries []v1alpha1.ClusterMatch) error {
	if m.byName == nil {
		m.byName = map[string][]rule{}
	}
	for i, entry := range entries {
		compiled := rule{list, labels.Everything()}
		if entry.Selector != nil {
			var err error
			if compiled.selector, err = metav1.LabelSelectorAsSelector(entry.Selector); err != nil {
				return fmt.Errorf("%s[%d].selector is not a label selector: %w", field, i, err)
			}
			if len(entry.Names) == 0 {
				m.unnamed = append(m.unnamed, compiled)
			}
		}
		for _, name := range entry.Names {
			m.byName[name] = append(m.byName[name], compiled)
		}
	}
	return nil
}

// lists returns the numbers of the lists that match, in order.
func (m *matcher) lists(cluster *v1alpha1.Cluster) []int {
	var found []int
	for _, candidate := range slices.Concat(m.byName[cluster.Name], m.unnamed) {
		if candidate.selector.Matches(labels.Set(cluster.Labels)) {
			found = append(found, candidate.list)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
