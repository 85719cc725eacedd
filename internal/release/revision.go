package release

import (
	"cmp"
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// Revision is a record with its manifest and hooks decoded.
type Revision struct {
	Record    *records.Record
	Objects   []*manifest.Object
	Hooks     []Hook
	Inventory Inventory
}

// Hook is one object of a hook document.
type Hook struct {
	*releasev1.Hook
	Object *manifest.Object
}

// Decode reads a record, and teaches the redactor its secrets. parsed may be nil, or is shared with later calls.
func (v *View) Decode(parsed manifest.Parsed, record *records.Record) (*Revision, error) {
	objects, err := parsed.Parse(record.Manifest, "the manifest")
	if err != nil {
		return nil, err
	}
	revision := &Revision{Record: record, Inventory: InventoryOf(objects)}
	revision.Objects = manifest.LastOfEach(objects, v.Intent.Release.Namespace)
	for _, document := range record.Hooks {
		parts, err := manifest.Parse(document.Manifest, document.Path)
		if err != nil {
			return nil, err
		}
		for _, object := range parts {
			revision.Hooks = append(revision.Hooks, Hook{document, object})
		}
	}
	LearnSecrets(&v.Secrets, v.Intent, v.History, record, revision.Everything())
	return revision, nil
}

// LoadRevision is Decode for a stored revision.
func (v *View) LoadRevision(ctx context.Context, entry records.Entry) (*Revision, error) {
	record, err := v.Load(ctx, entry)
	if err != nil {
		return nil, err
	}
	return v.Decode(nil, record)
}

// PlaceManifest is Place for a revision. Only then does a cluster-scoped object that was given two namespaces show as one.
func (v *View) PlaceManifest(ctx context.Context, revision *Revision) error {
	err := v.Place(ctx, revision.Objects...)
	revision.Objects = manifest.LastOfEach(revision.Objects, v.Intent.Release.Namespace)
	return err
}

// ObjectsOf returns the manifest objects of revisions, the newest revision's first, without placing them.
// It shares those that parsed has, which may be nil.
func (v *View) ObjectsOf(ctx context.Context, parsed manifest.Parsed, revisions records.History) ([]*manifest.Object, error) {
	var all []*manifest.Object
	for _, entry := range slices.Backward(revisions) {
		record, err := v.Load(ctx, entry)
		if err != nil {
			return nil, err
		}
		objects, err := parsed.Parse(record.Manifest, "the manifest")
		if err != nil {
			return nil, err
		}
		all = append(all, manifest.LastOfEach(objects, v.Intent.Release.Namespace)...)
	}
	return all, nil
}

// PlacedObjectsOf is ObjectsOf followed by Place.
func (v *View) PlacedObjectsOf(ctx context.Context, parsed manifest.Parsed, revisions records.History) ([]*manifest.Object, error) {
	objects, err := v.ObjectsOf(ctx, parsed, revisions)
	if err != nil {
		return nil, err
	}
	return objects, v.Place(ctx, objects...)
}

// HookObjects returns the object of each hook.
func (r *Revision) HookObjects() []*manifest.Object {
	objects := make([]*manifest.Object, len(r.Hooks))
	for i, hook := range r.Hooks {
		objects[i] = hook.Object
	}
	return objects
}

// Everything returns the objects of the manifest and of the hooks.
func (r *Revision) Everything() []*manifest.Object { return slices.Concat(r.Objects, r.HookObjects()) }

// HooksFor returns the hooks that a step of an operation fires, in the order in which they run.
func (r *Revision) HooksFor(operation *records.Operation, step records.Step) (hooks []Hook) {
	if step == records.Test && !operation.Options.Test {
		return nil
	}
	for _, candidate := range r.Hooks {
		if slices.Contains(candidate.Events, EventOf(operation.Verb, step)) {
			hooks = append(hooks, candidate)
		}
	}
	slices.SortStableFunc(hooks, func(a, b Hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks
}

// HasPolicy reports whether the hook is to be deleted on that occasion.
func (h Hook) HasPolicy(policy releasev1.HookDeletePolicy) bool {
	if manifest.IsCRD(h.Object) {
		return false
	}
	if len(h.DeletePolicies) == 0 {
		return policy == releasev1.HookBeforeHookCreation
	}
	return slices.Contains(h.DeletePolicies, policy)
}

// Digest names what the hook does for one event.
func (h Hook) Digest(event releasev1.HookEvent) records.Digest {
	return records.DigestOf(string(event), h.Object.GetName(), h.Manifest)
}
