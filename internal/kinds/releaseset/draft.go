package releaseset

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/window"
)

// drafter works out what one generation of a set wants of each Cluster, and remembers it until that Cluster changes.
type drafter struct {
	set                      *v1alpha1.ReleaseSet
	shared                   generator.Shared
	chosen, overrides, waves matcher
	variants                 map[string]variantOrError
	drafts                   map[string]*draft
}

type variantOrError struct {
	*variant
	err error
}

// draft is a cluster's Release before its source is pinned.
type draft struct {
	from clusterVersion
	// excluded means that the cluster gets no Release.
	excluded  bool
	waveIndex int
	// err says why the rest is missing. Only a permanent one is remembered.
	err        error
	variant    *variant
	values     json.RawMessage
	kubeConfig *v1alpha1.KubeConfig
	// content is the digest of the three.
	content records.Digest
	// windows are the Cluster's and the variant's.
	windows window.Calendar
}

// clusterVersion covers all that a draft reads of a Cluster, and so leaves out its status.
type clusterVersion struct {
	uid                 types.UID
	generation          int64
	labels, annotations map[string]string
}

func versionOf(cluster *v1alpha1.Cluster) clusterVersion {
	return clusterVersion{cluster.UID, cluster.Generation, cluster.Labels, cluster.Annotations}
}

func (v clusterVersion) is(cluster *v1alpha1.Cluster) bool {
	return v.uid == cluster.UID && v.generation == cluster.Generation &&
		maps.Equal(v.labels, cluster.Labels) && maps.Equal(v.annotations, cluster.Annotations)
}

func newDrafter(set *v1alpha1.ReleaseSet, shared generator.Shared) (*drafter, error) {
	d := &drafter{set: set.DeepCopy(), shared: shared, variants: map[string]variantOrError{}}
	if err := d.chosen.add(0, "spec.clusters", set.Spec.Clusters); err != nil {
		return nil, err
	}
	for i, override := range set.Spec.Overrides {
		if err := d.overrides.add(i, fmt.Sprintf("spec.overrides[%d].clusters", i), override.Clusters); err != nil {
			return nil, err
		}
	}
	for i, wave := range set.Spec.Rollout.Waves {
		if err := d.waves.add(i, fmt.Sprintf("spec.rollout.waves[%d].clusters", i), wave.Clusters); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// errNotRendered leaves a cluster to the next pass.
var errNotRendered = fault.Transient(reasonRendering, "its values have not been rendered yet")

var errClusterAwaited = fault.Transient(reasonRendering, "the Cluster has changed, and waits for the set's generator to follow")

// draftAll returns a draft for each Cluster.
// It starts no template after the deadline, so that slow ones cannot keep the set from being reported or corrected.
func (d *drafter) draftAll(ctx context.Context, clusters []v1alpha1.Cluster, deadline time.Time) map[string]*draft {
	drafts := make(map[string]*draft, len(clusters))
	for i := range clusters {
		cluster := &clusters[i]
		known := d.drafts[cluster.Name]
		if known == nil || !known.from.is(cluster) || (known.err != nil && !fault.IsPermanent(known.err)) {
			known = d.draft(ctx, cluster, deadline)
		}
		drafts[cluster.Name] = known
	}
	d.drafts = drafts
	return drafts
}

func (d *drafter) draft(ctx context.Context, cluster *v1alpha1.Cluster, deadline time.Time) *draft {
	made := &draft{from: versionOf(cluster)}
	var overrides []int
	if overrides, made.waveIndex, made.excluded = d.place(cluster); made.excluded {
		return made
	}
	if digest, awaited := d.set.Spec.AwaitClusters[cluster.Name]; awaited && digest != generator.ClusterDigest(cluster) {
		made.err = errClusterAwaited
		return made
	}
	if made.variant, made.err = d.variantOf(overrides, cluster.Spec.KubeConfig != nil); made.err != nil {
		return made
	}
	made.windows = window.OfCluster(cluster).And(made.variant.hours)
	if made.kubeConfig, made.err = kubeConfigOf(made.variant, cluster); made.err != nil {
		return made
	}
	if made.values, made.err = d.valuesOf(ctx, made.variant, cluster, deadline); made.err == nil {
		made.content = digestOf(made.variant.digest, made.values, made.kubeConfig)
	}
	return made
}

func (d *drafter) variantOf(overrides []int, remote bool) (*variant, error) {
	account := d.shared.Trust.DefaultAccount(d.set.Namespace, remote)
	key := fmt.Sprint(overrides, account)
	known, found := d.variants[key]
	if !found {
		known.variant, known.err = newVariant(d.set, overrides, account)
		d.variants[key] = known
	}
	return known.variant, known.err
}

func kubeConfigOf(v *variant, cluster *v1alpha1.Cluster) (*v1alpha1.KubeConfig, error) {
	kubeConfig := cluster.Spec.KubeConfig.DeepCopy()
	switch {
	case v.account == nil:
	case kubeConfig != nil:
		kubeConfig.ServiceAccount = v.account
	case v.spec.ServiceAccountName == "":
		// Going on would give the release more rights here than its author meant it to have anywhere.
		return nil, fault.Permanent(reasonInvalidSpec,
			"remoteServiceAccount cannot apply to a Cluster without a kubeConfig; set serviceAccountName for it as well")
	}
	return kubeConfig, nil
}

func (d *drafter) valuesOf(ctx context.Context, v *variant, cluster *v1alpha1.Cluster, deadline time.Time) ([]byte, error) {
	if !v.templated {
		return json.Marshal(v.values)
	}
	if time.Now().After(deadline) {
		return nil, errNotRendered
	}
	clusterValues := values.Values{}
	if cluster.Spec.Values != nil && len(cluster.Spec.Values.Raw) > 0 {
		// Whole numbers stay integers, so a long one is not printed with an exponent.
		if err := utiljson.Unmarshal(cluster.Spec.Values.Raw, &clusterValues); err != nil {
			return nil, fault.Permanent(reasonInvalidSpec, "the Cluster's spec.values is not a map; make it one")
		}
	}
	variables := map[string]any{
		"ClusterName": cluster.Name, "ClusterNamespace": cluster.Namespace, "ClusterValues": clusterValues,
		// Merge never returns nil.
		"ClusterLabels": labels.Merge(nil, cluster.Labels), "ClusterAnnotations": labels.Merge(nil, cluster.Annotations),
	}
	template := render.ValuesTemplate{Values: v.values, Replacements: v.replacements, Variables: variables}
	expanded, err := d.shared.Renderer.ExpandValues(ctx, template)
	if err != nil {
		return nil, err
	}
	return json.Marshal(expanded)
}
