package engine

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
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

// unobserved means that Kubernetes has yet to act on a StatefulSet's newest spec.
type unobserved struct{ live *manifest.Object }

func (u unobserved) Error() string {
	return "waiting for " + manifest.KeyOf(u.live).String() + " to let go of its claims"
}

// claimsAtRisk returns those of a StatefulSet's claims that would be deleted with it.
func claimsAtRisk(statefulSet *manifest.Object, claims []*manifest.Object) (kept []keptObject) {
	for _, claim := range claims {
		if deletesClaims(statefulSet, whenDeleted) || isOwnedBy(claim, statefulSet) {
			kept = append(kept, keptObject{claim, "it is a bound claim of " + manifest.KeyOf(statefulSet).String()})
		}
	}
	return kept
}

// secureClaims returns nil once deleting a StatefulSet will leave its claims. Its controller would put
// a removed owner reference back, so the policy is changed first, and must be seen to have arrived.
func (p *pass) secureClaims(ctx context.Context, confirm func(context.Context) error, statefulSet *manifest.Object, claims []*manifest.Object) (err error) {
	if len(claims) == 0 {
		return nil
	}
	for _, kept := range claimsAtRisk(statefulSet, claims) {
		if isUnmarked(kept) {
			if err := p.markKept(ctx, confirm, kept, statefulSet.GetName()); err != nil {
				return err
			}
			p.announceKept(kept)
		}
	}
	if deletesClaims(statefulSet, whenDeleted) {
		statefulSet, err = p.client.Amend(ctx, statefulSet, func(live *manifest.Object) {
			retain := string(appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
			_ = unstructured.SetNestedField(live.Object, retain, "spec", retentionPolicy, whenDeleted) // The path has just been read.
		})
		if err != nil {
			return staleIfRaced(err)
		}
	}
	if observed, _ := manifest.Field(statefulSet, "status", "observedGeneration").(int64); observed < statefulSet.GetGeneration() {
		return unobserved{statefulSet}
	}
	// The controller sees only to the claims of pods that exist.
	return inParallel(len(claims), func(i int) error {
		if !isOwnedBy(claims[i], statefulSet) {
			return nil
		}
		return p.amend(ctx, confirm, claims[i], func(live *manifest.Object) {
			live.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return owner.UID == statefulSet.GetUID()
			}))
		})
	})
}

// checkScaleDown refuses a revision on which Kubernetes would delete the bound claims of a StatefulSet's last pods.
func (p *pass) checkScaleDown(ctx context.Context, prepared *plan, operation *records.Operation) error {
	if p.gateFor(prepared, operation).consent {
		return nil
	}
	for i, object := range prepared.objects {
		if !deletesClaims(object, whenScaled) {
			continue
		}
		var live *manifest.Object
		err := p.client.Place(ctx, object, p.intent.Release.Namespace)
		if prepared.seen != nil {
			live = prepared.seen[i]
		} else if err == nil {
			live, err = p.read(ctx, object)
		}
		if err == nil && live != nil {
			err = p.checkPodsOf(ctx, p.newWriter(prepared.objects, p.intent.Options), object, live)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) checkPodsOf(ctx context.Context, writer *writer, object, live *manifest.Object) error {
	before := podsOf(live)
	if before.within(podsOf(object)) {
		return nil
	}
	desired, scaledByOthers, err := writer.desired(ctx, object, live)
	if err != nil || scaledByOthers {
		return err
	}
	// Only the API server can tell whether a count that the chart leaves out stays as it is.
	if manifest.Field(desired, "spec", "replicas") == nil {
		if desired, err = p.client.Apply(ctx, desired, live, cluster.ApplyOptions{Force: true, DryRun: true, Lenient: true}); err != nil {
			return ignore(staleIfRaced(err), cluster.IsRejected)
		}
	}
	after := podsOf(desired)
	if before.within(after) {
		return nil
	}
	owners, err := findVolumeOwners(ctx, p.client, []*manifest.Object{live})
	lost := slices.ContainsFunc(owners.claimsOf(live), func(claim *manifest.Object) bool {
		ordinal, err := strconv.ParseInt(ordinalOf(claim, live), 10, 64)
		return err == nil && before.has(ordinal) && !after.has(ordinal)
	})
	if err != nil || (!lost && !owners.unseen[live.GetNamespace()]) {
		return err
	}
	remedy := "correct the number of replicas, set whenScaled to Retain, or consent with deleteData"
	if p.intent.DeleteData {
		remedy = "an automatic rollback deletes no data, so ask for it with pawl rollback, or change the declaration"
	}
	return fault.Permanent(release.ReasonDataAtRisk, "%s would lose pods, and with whenScaled: Delete their claims too; %s", manifest.KeyOf(live), remedy)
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
