package cluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fleetManager is the name under which Fleet's agent runs Helm, client-side or server-side.
const fleetManager = "fleetagent"

func writtenByFleet(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fleetManager && entry.Subresource == ""
}

// fleetsAsHelms returns the entries with Fleet's fields joined to those that Helm owns through the same kind of write.
func fleetsAsHelms(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	joined := slices.DeleteFunc(slices.Clone(entries), writtenByFleet)
	for _, entry := range entries {
		if !writtenByFleet(entry) {
			continue
		}
		helm := slices.IndexFunc(joined, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == helmManager && other.Operation == entry.Operation && other.Subresource == ""
		})
		if helm < 0 {
			entry.Manager = helmManager
			joined = append(joined, entry)
			continue
		}
		theirs, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		ours, err := fieldsOf(joined[helm])
		if err == nil {
			err = setFields(&joined[helm], ours.Union(theirs))
		}
		if err != nil {
			return nil, err
		}
	}
	return joined, nil
}
