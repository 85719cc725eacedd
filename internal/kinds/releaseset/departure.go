package releaseset

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
)

// departureAnnotation holds a departure, on the set. It is stored since a cluster that joins the set later must not end it.
const departureAnnotation = "pawl.dev/set-departure"

// departure is an occasion on which every cluster left a set at once. The zero departure is none.
type departure struct {
	Token generator.RemovalToken `json:"token"`
	// Clusters are in order of name.
	Clusters []string `json:"clusters"`
}

func storedDeparture(set *v1alpha1.ReleaseSet) departure {
	var stored departure
	if json.Unmarshal([]byte(set.Annotations[departureAnnotation]), &stored) != nil || stored.Token == "" {
		return departure{}
	}
	slices.Sort(stored.Clusters)
	return stored
}

// AwaitedRemoval returns the token that a set asks a person for, or "".
func AwaitedRemoval(set *v1alpha1.ReleaseSet) generator.RemovalToken {
	if token := storedDeparture(set).Token; !token.ConfirmedOn(set) {
		return token
	}
	return ""
}

func (d departure) includes(cluster string) bool {
	_, found := slices.BinarySearch(d.Clusters, cluster)
	return found
}

func (d departure) holds(set *v1alpha1.ReleaseSet, cluster string) bool {
	return !d.Token.ConfirmedOn(set) && d.includes(cluster)
}

// findDeparture returns the stored one for as long as one of its clusters is still to go, or else any that begins now.
// A person who puts the labels back one by one must not end it with the first.
func (s *snapshot) findDeparture() departure {
	var leaving []string
	for _, found := range s.leftovers {
		if found.disposal == uninstalled && !found.deleted() {
			leaving = append(leaving, found.clusterName())
		}
	}
	if s.ending() || len(leaving) == 0 {
		return departure{}
	}
	stored := storedDeparture(s.set)
	someAreBack := slices.ContainsFunc(s.targets, func(t *target) bool { return stored.includes(t.cluster) })
	if (someAreBack && stored.Token.ConfirmedOn(s.set)) || !slices.ContainsFunc(leaving, stored.includes) {
		stored = departure{}
	}
	someStay := slices.ContainsFunc(s.targets, func(t *target) bool { return t.release != nil })
	if someStay || !slices.ContainsFunc(leaving, func(cluster string) bool { return !stored.includes(cluster) }) {
		return stored
	}
	slices.Sort(leaving)
	return departure{Token: generator.NewRemovalToken(string(s.set.UID), s.set.ResourceVersion), Clusters: leaving}
}

// storeOn also takes off the confirmation of the departure before.
func (d departure) storeOn(set *v1alpha1.ReleaseSet) {
	delete(set.Annotations, v1alpha1.ConfirmRemovalAnnotation)
	if delete(set.Annotations, departureAnnotation); d.Token != "" {
		text, _ := json.Marshal(d) // It holds only text.
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, departureAnnotation, string(text))
	}
}
