package writers

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// The marks that Fleet puts on the top-level metadata of each object that it deploys.
const (
	objectSetAnnotation = "objectset.rio.cattle.io/id"
	keepAnnotation      = "helm.sh/resource-policy"
	objectSetLabel      = "objectset.rio.cattle.io/hash"
)

// equivalentToFleets is manifest.Equivalent for stored objects that Fleet has marked.
func equivalentToFleets(stored, first, second []*manifest.Object) bool {
	// Fleet also gives CRDs a keep policy. One that only the stored CRD has is no reason for an upgrade.
	kept := map[string]bool{}
	for _, object := range first {
		if manifest.KindOf(object) == manifest.CRD {
			kept[object.GetName()] = manifest.HasResourcePolicy(object)
		}
	}
	unmarked := func(objects []*manifest.Object) []*manifest.Object {
		copies := make([]*manifest.Object, len(objects))
		for i, object := range objects {
			copies[i] = object.DeepCopy()
			removeMetadata(copies[i], "labels", objectSetLabel)
			removeMetadata(copies[i], "annotations", objectSetAnnotation)
			if manifest.KindOf(object) == manifest.CRD && !kept[object.GetName()] {
				removeMetadata(copies[i], "annotations", keepAnnotation)
			}
		}
		return copies
	}
	return manifest.Equivalent(unmarked(stored), unmarked(first), unmarked(second))
}

// removeMetadata takes a map that has become empty away too.
func removeMetadata(object *manifest.Object, field, key string) {
	metadata, _ := object.Object["metadata"].(map[string]any)
	entries, _ := metadata[field].(map[string]any)
	if delete(entries, key); len(entries) == 0 {
		delete(metadata, field)
	}
}

const (
	// bundleAnnotation is on the stored chart of each revision that Fleet made.
	bundleAnnotation = "fleet.cattle.io/bundle-id"
	// wrapperVersion starts the version of the chart that Fleet makes up for a bundle with none.
	// The rest names a commit, and says nothing about the objects.
	wrapperVersion = "v0.0.0+"
	// agentSilence is twice the lease of Fleet's agent.
	agentSilence = time.Minute
)

// Made implements release.Controllers.
func (*Finder) Made(record *records.Record) release.Likeness {
	if chartAnnotations(record)[bundleAnnotation] == "" {
		return release.Likeness{Equivalent: manifest.Equivalent}
	}
	madeUp := strings.HasPrefix(record.ChartMetadata().Version, wrapperVersion)
	return release.Likeness{AnyChart: madeUp, Equivalent: equivalentToFleets}
}

// findFleetAgent goes by the head and the agent's lease, since the BundleDeployments of a downstream cluster are in Fleet's hub.
func findFleetAgent(ctx context.Context, v *release.View, head records.Entry) (string, error) {
	record, err := v.Load(ctx, head)
	if err != nil {
		return "", release.Ignore(err, fault.IsPermanent) // Whatever needs a damaged record reports it.
	}
	notes := chartAnnotations(record)
	namespace := notes["fleet.cattle.io/agent-namespace"]
	// A bundle that keeps its resources may have been removed, which is how a person takes a release from Fleet.
	if namespace == "" || (notes["fleet.cattle.io/keep-resources"] == "true" && v.Intent.Replaces != BundleDeployment) {
		return "", nil
	}
	agent := manifest.Key{Group: "coordination.k8s.io", Kind: "Lease", Namespace: namespace, Name: "fleet-agent"}
	lease, err := v.Own.Get(ctx, agent)
	if lease == nil {
		return "", release.Ignore(err, cluster.IsUnauthorized)
	}
	renewed, _ := time.Parse(time.RFC3339, manifest.Text(lease, "spec", "renewTime")) // A lease without one is not held.
	if !kinds.IsLeaseLive(manifest.Text(lease, "spec", "holderIdentity"), renewed, agentSilence, v.Now()) {
		return "", nil
	}
	return fmt.Sprintf("Helm release %s is kept by Fleet's agent, for bundle %s; "+
		"scale fleet-agent in namespace %s of that cluster to zero, or set keepResources on the bundle and then remove it",
		v.Intent.Release, notes[bundleAnnotation], namespace), nil
}

func chartAnnotations(record *records.Record) map[string]string {
	var stored struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(record.Chart, &stored) // A chart that cannot be read has none.
	return stored.Metadata.Annotations
}
