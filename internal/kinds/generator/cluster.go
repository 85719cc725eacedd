package generator

import (
	"encoding/json"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release/records"
)

// ClusterDigest covers what templates read of a Cluster. It is the value of an entry in a set's awaitClusters.
func ClusterDigest(cluster *v1alpha1.Cluster) string {
	// An empty map and an absent one are the same.
	read := struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Values      values.Values     `json:"values,omitempty"`
	}{Labels: cluster.Labels, Annotations: cluster.Annotations}
	if cluster.Spec.Values != nil {
		_ = json.Unmarshal(cluster.Spec.Values.Raw, &read.Values) // What is no map fails every template.
	}
	text, _ := json.Marshal(read) // It came from JSON.
	return string(records.DigestOf(string(text))[:12])
}
