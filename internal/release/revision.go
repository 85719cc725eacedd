package release

import (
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

	hooksByEvent map[releasev1.HookEvent][]Hook
}

// RevisionOf decodes a record, and keeps both of an object that it has twice. parsed may be nil, or is shared with later calls.
func RevisionOf(parsed manifest.Parsed, record *records.Record) (*Revision, error) {
	objects, err := record.Objects(parsed)
	if err != nil {
		return nil, err
	}
	hooks, err := hooksOf(record)
	return &Revision{record, objects, hooks, InventoryOf(objects), byEvent(hooks)}, err
}

// Decode is RevisionOf for a revision to act on, and teaches the redactor its secrets.
func (v *View) Decode(parsed manifest.Parsed, record *records.Record) (*Revision, error) {
	revision, err := RevisionOf(parsed, record)
	if err != nil {
		return nil, err
	}
	revision.Objects = manifest.LastOfEach(revision.Objects, v.Intent.Release.Namespace)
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
		objects, err := record.Objects(parsed)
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
