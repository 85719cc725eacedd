package execute

import (
	"cmp"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

// longestFlight is how long after an operation a create of an earlier one is still expected.
// What appears later is taken for a person's doing.
const longestFlight = 10 * time.Minute

// absentAfter lists what should not exist once a draft is deployed, although it or a recent revision creates it.
func absentAfter(v *release.View, next *prepare.Draft) []records.AbsentObject {
	staying := map[manifest.Key]bool{}
	for _, object := range next.Objects {
		staying[unplacedKey(v, object)] = true
	}
	for _, hook := range next.Hooks {
		if !hook.HasPolicy(releasev1.HookSucceeded) {
			staying[unplacedKey(v, hook.Object)] = true
		}
	}
	absent := mayComeBack(v, next.InventoryBefore(v), next.Hooks, v.Now().UTC().Truncate(time.Second))
	absent = slices.DeleteFunc(absent, func(absent records.AbsentObject) bool { return staying[absent.Object] })
	return records.Fitting(absent, records.MaxAbsentBytes)
}

// mayComeBack lists the hooks that their policy deletes, the inventory, and what the head looks out for.
// Jobs and hook Pods are left out, since a late copy of one is held, and so is swept.
func mayComeBack(v *release.View, inventory release.Inventory, hooks []release.Hook, now time.Time) (all []records.AbsentObject) {
	listed := map[records.AbsentObject]bool{}
	add := func(key manifest.Key, isHook bool, since time.Time) {
		if absent := (records.AbsentObject{Object: key, Hook: isHook}); !listed[absent] {
			listed[absent], all = true, append(all, records.AbsentObject{Object: key, Hook: isHook, Since: since})
		}
	}
	for _, hook := range hooks {
		if key := unplacedKey(v, hook.Object); hook.HasPolicy(releasev1.HookSucceeded) && !key.RunsToCompletion() {
			add(key, true, now)
		}
	}
	for _, object := range inventory.Objects() {
		if key := unplacedKey(v, object); key.GroupKind() != manifest.Job {
			add(key, false, now)
		}
	}
	for _, earlier := range stillAbsent(v.History.Head()) {
		add(earlier.Object, earlier.Hook, earlier.Since)
	}
	return all
}

// stillAbsent returns what the next operation inherits of the head's list. Entries expire by the
// head's age and not by the clock, since no controller may have been running to look out for them.
func stillAbsent(head records.Entry) []records.AbsentObject {
	if head.Operation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(head.Operation.Absent), func(absent records.AbsentObject) bool {
		return head.Created.Sub(absent.Since) > longestFlight
	})
}

// unplacedKey gives each object a namespace, so that keys can be compared without asking what the cluster serves.
func unplacedKey(v *release.View, object *manifest.Object) manifest.Key {
	key := manifest.KeyOf(object)
	key.Namespace = cmp.Or(key.Namespace, v.Intent.Release.Namespace)
	return key
}

// Absence says which object with an absent one's name is a late create. The name comes from Pawl's
// own records, so forged marks can condemn no object that the release would not have deleted anyway.
type Absence struct {
	records.AbsentObject
	// version is the resourceVersion of the head that ended the object's life.
	version string
	until   time.Time
}

// AbsencesOf returns those that follow the operation on a head.
func AbsencesOf(head records.Entry) []Absence {
	return absences(head.Operation.Absent, head.ResourceVersion, head.LastWrite)
}

func absences(absent []records.AbsentObject, version string, ended time.Time) (all []Absence) {
	for _, object := range absent {
		all = append(all, Absence{object, version, ended.Add(longestFlight)})
	}
	return all
}

// AddAbsences has UndoLateCreates judge objects that should be absent, and may not be.
func (c *Creates) AddAbsences(intent *release.Intent, absences ...Absence) {
	for _, absence := range absences {
		c.add(intent, absence.Object, create{absence: &absence})
	}
}

func (a *Absence) isBrokenBy(live *manifest.Object, at records.Location) bool {
	order, err := resourceversion.CompareResourceVersion(manifest.Annotation(live, manifest.CreatedUnderAnnotation), a.version)
	if err != nil || order > 0 || live.GetCreationTimestamp().After(a.until) || !isAppliedByHelm(live) {
		return false
	}
	// One that is older than its absence has moved to crds/.
	if manifest.KindOf(live) == manifest.CRD && !live.GetCreationTimestamp().After(a.Since) {
		return false
	}
	holder, isHook := mark.LocationOf(live)
	return isHook == a.Hook && (!isHook || holder == at)
}

// isAppliedByHelm is false for a copy that a person has restored, marks and all.
func isAppliedByHelm(live *manifest.Object) bool {
	managers, _ := cluster.ManagersOf(live) // What cannot be read proves nothing.
	return slices.ContainsFunc(managers, func(manager cluster.Manager) bool { return manager.Applies })
}
