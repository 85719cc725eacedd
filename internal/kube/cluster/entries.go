package cluster

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

// fieldsEntry is an entry of managedFields whose FieldsV1 is in fields instead. The
// accessor of an unstructured object would encode those again at each call.
type fieldsEntry struct {
	metav1.ManagedFieldsEntry
	fields map[string]any
}

func entriesIn(object metav1.Object) []fieldsEntry {
	var entries []fieldsEntry
	whole, isWhole := object.(*manifest.Object)
	if !isWhole {
		for _, entry := range object.GetManagedFields() {
			decoded := fieldsEntry{ManagedFieldsEntry: entry}
			if entry.FieldsV1 != nil {
				encoded, _ := entry.FieldsV1.MarshalJSON()
				_ = json.Unmarshal(encoded, &decoded.fields) // The API server stores only JSON here.
			}
			entries = append(entries, decoded)
		}
		return entries
	}
	for _, item := range manifest.Items(whole, "metadata", "managedFields") {
		entry := fieldsEntry{ManagedFieldsEntry: metav1.ManagedFieldsEntry{
			Manager: manifest.Text(item, "manager"), Subresource: manifest.Text(item, "subresource"),
			Operation: metav1.ManagedFieldsOperationType(manifest.Text(item, "operation")),
		}}
		if written, err := time.Parse(time.RFC3339, manifest.Text(item, "time")); err == nil {
			entry.Time = &metav1.Time{Time: written}
		}
		entry.fields, _ = item.Object["fieldsV1"].(map[string]any)
		entries = append(entries, entry)
	}
	return entries
}

// hasEntry gives matches no FieldsV1.
func hasEntry(live *manifest.Object, matches func(metav1.ManagedFieldsEntry) bool) bool {
	return slices.ContainsFunc(entriesIn(live), func(entry fieldsEntry) bool { return matches(entry.ManagedFieldsEntry) })
}
