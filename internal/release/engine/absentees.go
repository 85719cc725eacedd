package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// longestFlight is how long after an operation a create of an earlier one is still expected.
	// What appears later is taken for a person's doing.
	longestFlight = 10 * time.Minute
	// maxAbsentees keeps the list small in an annotation that is saved at each step.
	maxAbsentees = 200
)

// absentees lists what should not exist once a prepared revision is deployed, although it or a recent
// revision creates it. It must be called before the inventory takes in the revision's objects.
func (p *pass) absentees(prepared *plan) []records.Absentee {
	staying := map[manifest.Key]bool{}
	for _, object := range prepared.objects {
		staying[p.unplacedKey(object)] = true
	}
	for _, hook := range prepared.hooks {
		if !hook.hasPolicy(releasev1.HookSucceeded) {
			staying[p.unplacedKey(hook.object)] = true
		}
	}
	absent := p.mayComeBack(p.inventoryBefore(prepared), prepared.hooks, time.Now().UTC().Truncate(time.Second))
	absent = slices.DeleteFunc(absent, func(absentee records.Absentee) bool { return staying[absentee.Object] })
	return absent[:min(len(absent), maxAbsentees)]
}

// inventoryBefore makes up for a declaration that stores no inventory, as a file does, from the records that preparing has read.
func (p *pass) inventoryBefore(prepared *plan) release.Inventory {
	inventory := p.intent.Inventory
	if inventory.Stored() {
		return inventory
	}
	for _, entry := range p.history.Live() {
		if record, loaded := p.records[bodyOf(entry)]; loaded {
			objects, _ := prepared.parsed.Parse(record.Manifest, "the manifest") // Preparing has done so without an error.
			inventory = inventory.With(release.InventoryOf(objects))
		}
	}
	return inventory
}

// mayComeBack lists the hooks that their policy deletes, the inventory, and what the head looks out for.
// Jobs and hook Pods are left out, since a late copy of one is held, and so is swept.
func (p *pass) mayComeBack(inventory release.Inventory, hooks []hook, now time.Time) (absent []records.Absentee) {
	listed := map[records.Absentee]bool{}
	add := func(absentee records.Absentee, since time.Time) {
		if !listed[absentee] {
			listed[absentee], absentee.Since = true, since
			absent = append(absent, absentee)
		}
	}
	for _, hook := range hooks {
		if key := p.unplacedKey(hook.object); hook.hasPolicy(releasev1.HookSucceeded) && !key.RunsToCompletion() {
			add(records.Absentee{Object: key, Hook: true}, now)
		}
	}
	for _, object := range inventory.Objects() {
		if key := p.unplacedKey(object); key.GroupKind() != manifest.Job {
			add(records.Absentee{Object: key}, now)
		}
	}
	for _, earlier := range p.stillAbsent() {
		add(records.Absentee{Object: earlier.Object, Hook: earlier.Hook}, earlier.Since)
	}
	return absent
}

// stillAbsent returns the head's absentees that the next operation inherits. They expire by the head's
// age and not by the clock, since no controller may have been running to look out for them.
func (p *pass) stillAbsent() []records.Absentee {
	head := p.history.Head()
	if head.Operation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(head.Operation.Absent), func(absentee records.Absentee) bool {
		return head.Created.Sub(absentee.Since) > longestFlight
	})
}

// unplacedKey gives each object a namespace, so that keys can be compared without asking what the cluster serves.
func (p *pass) unplacedKey(object *manifest.Object) manifest.Key {
	key := manifest.KeyOf(object)
	key.Namespace = cmp.Or(key.Namespace, p.intent.Release.Namespace)
	return key
}

// lookOut makes suspects of the head's absentees that have appeared, and has the release woken when another does.
func (p *pass) lookOut(ctx context.Context) {
	head := p.history.Head()
	if !p.observed || !head.Stamped() || head.Operation == nil || head.Busy() || head.Stamp.Owner != p.intent.Owner ||
		p.intent.Deleting() || p.intent.Suspend || p.intent.OtherWriter != "" {
		return
	}
	ended := warrant{version: head.ResourceVersion, until: head.LastWrite.Add(longestFlight)}
	if command := p.memory.command; command == nil {
		p.watchFor(ctx, head.Operation.Absent, ended)
	} else if command.ran == nil { // A command cannot wait for news, so one that had nothing else to do takes a look.
		for _, absentee := range head.Operation.Absent {
			p.suspectAbsentee(absentee, ended)
		}
	}
}

// watchFor sends no request of its own. Each state of an object is judged once.
func (p *pass) watchFor(ctx context.Context, absent []records.Absentee, ended warrant) {
	sighted := map[records.Absentee]string{}
	for _, absentee := range absent {
		selector := manifest.OwnedSelector
		if absentee.Hook {
			selector = operationLabel
		}
		version := p.Watcher.Sight(ctx, p.memory.waiter, absentee.Object, selector)
		if version == "" {
			continue
		}
		if sighted[absentee] = version; p.memory.sighted[absentee] != version {
			p.suspectAbsentee(absentee, ended)
		}
	}
	p.memory.sighted = sighted
}

func (p *pass) suspectAbsentee(absentee records.Absentee, ended warrant) {
	ended.absentee, p.memory.intent = absentee, p.intent
	p.memory.add(absentee.Object, suspect{warrant: &ended})
}

// warrant says which object with an absentee's name is a late create. The name comes from Pawl's
// own records, so forged marks can condemn no object that the release would not have deleted anyway.
type warrant struct {
	absentee records.Absentee
	// version is the resourceVersion of the head that ended the object's life.
	version string
	until   time.Time
}

func (w *warrant) covers(live *manifest.Object, release records.Location) bool {
	order, err := resourceversion.CompareResourceVersion(manifest.Annotation(live, manifest.CreatedUnderAnnotation), w.version)
	if err != nil || order > 0 || live.GetCreationTimestamp().After(w.until) || !isAppliedByHelm(live) {
		return false
	}
	// One that is older than its absence has moved to crds/.
	if manifest.KindOf(live) == manifest.CRD && !live.GetCreationTimestamp().After(w.absentee.Since) {
		return false
	}
	holder, isHook := HolderOf(live)
	return isHook == w.absentee.Hook && (!isHook || holder == release)
}

// isAppliedByHelm is false for a copy that a person has restored, marks and all.
func isAppliedByHelm(live *manifest.Object) bool {
	managers, _ := cluster.ManagersOf(live) // What cannot be read proves nothing.
	return slices.ContainsFunc(managers, func(manager cluster.Manager) bool { return manager.Applies })
}
