package gate

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// The fields that say what becomes of a StatefulSet's claims.
const (
	retentionPolicy = "persistentVolumeClaimRetentionPolicy"
	whenDeleted     = "whenDeleted"
	whenScaled      = "whenScaled"
)

func deletesClaims(object *manifest.Object, when string) bool {
	return manifest.KindOf(object) == manifest.StatefulSet && len(manifest.Items(object, "spec", "volumeClaimTemplates")) > 0 &&
		manifest.Text(object, "spec", retentionPolicy, when) == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}

// DeletesClaims reports whether an object is a StatefulSet whose claims are deleted with it.
func DeletesClaims(object *manifest.Object) bool { return deletesClaims(object, whenDeleted) }

// DeletesClaimsWhenScaled reports whether an object is a StatefulSet whose claims are deleted with their pods.
func DeletesClaimsWhenScaled(object *manifest.Object) bool { return deletesClaims(object, whenScaled) }

// RetainClaims changes a StatefulSet of which DeletesClaims is true.
func RetainClaims(statefulSet *manifest.Object) {
	retain := string(appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	_ = unstructured.SetNestedField(statefulSet.Object, retain, "spec", retentionPolicy, whenDeleted) // The path has been read.
}

// ClaimsAtRisk returns those of a StatefulSet's claims that would be deleted with it.
func ClaimsAtRisk(statefulSet *manifest.Object, claims []*manifest.Object) (kept []Kept) {
	for _, claim := range claims {
		if deletesClaims(statefulSet, whenDeleted) || IsOwnedBy(claim, statefulSet) {
			kept = append(kept, Kept{claim, "it is a bound claim of " + manifest.KeyOf(statefulSet).String()})
		}
	}
	return kept
}

// claimsOf also goes by name, since a new StatefulSet puts its reference on the claims that it finds only after a while.
func (v *volumeOwners) claimsOf(statefulSet *manifest.Object) []*manifest.Object {
	claims := slices.DeleteFunc(slices.Clone(v.owned[statefulSet.GetUID()]), func(claim *manifest.Object) bool {
		return !IsOwnedBy(claim, statefulSet) || OrdinalOf(claim, statefulSet) != ""
	})
	for _, template := range manifest.Items(statefulSet, "spec", "volumeClaimTemplates") {
		stem := template.GetName() + "-" + statefulSet.GetName()
		claims = append(claims, v.numbered[manifest.NewKey(manifest.Claim, statefulSet.GetNamespace(), stem)]...)
	}
	return claims
}

var claimName = regexp.MustCompile(`^(.+)-([0-9]+)$`)

// OrdinalOf returns the number of the StatefulSet's pod that a claim is named for, or "".
func OrdinalOf(claim, statefulSet *manifest.Object) string {
	parts := claimName.FindStringSubmatch(claim.GetName())
	if parts == nil || claim.GetNamespace() != statefulSet.GetNamespace() {
		return ""
	}
	for _, template := range manifest.Items(statefulSet, "spec", "volumeClaimTemplates") {
		if parts[1] == template.GetName()+"-"+statefulSet.GetName() {
			return parts[2]
		}
	}
	return ""
}

// LosesPods reports whether a StatefulSet would lack some of its pods once it is as desired.
func LosesPods(live, desired *manifest.Object) bool { return !podsOf(live).within(podsOf(desired)) }

// LosesClaims reports whether one of those pods has a bound claim, or may have.
func LosesClaims(ctx context.Context, client cluster.Reader, live, desired *manifest.Object) (bool, error) {
	if !LosesPods(live, desired) {
		return false, nil
	}
	owners, err := findVolumeOwners(ctx, client, []*manifest.Object{live})
	return owners.unseen[live.GetNamespace()] || slices.ContainsFunc(owners.claimsOf(live), func(claim *manifest.Object) bool {
		ordinal, err := strconv.ParseInt(OrdinalOf(claim, live), 10, 64)
		return err == nil && podsOf(live).has(ordinal) && !podsOf(desired).has(ordinal)
	}), err
}

// ordinals are the numbers of a StatefulSet's pods, from start up to but without end.
type ordinals struct{ start, end int64 }

func podsOf(statefulSet *manifest.Object) ordinals {
	start, _ := manifest.Field(statefulSet, "spec", "ordinals", "start").(int64)
	replicas, declared := manifest.Field(statefulSet, "spec", "replicas").(int64)
	if !declared {
		replicas = 1
	}
	return ordinals{start, start + replicas}
}

func (o ordinals) has(ordinal int64) bool { return o.start <= ordinal && ordinal < o.end }

func (o ordinals) within(other ordinals) bool {
	return o.start == o.end || (other.has(o.start) && other.has(o.end-1))
}
