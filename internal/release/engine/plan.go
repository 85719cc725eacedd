package engine

import (
	"cmp"
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// plan is a record with its manifest and hooks decoded.
type plan struct {
	// uid is that of the record, once it exists.
	uid       types.UID
	record    *records.Record
	objects   []*manifest.Object
	hooks     []hook
	inventory release.Inventory
	// parsed is kept only while the revision is prepared.
	parsed manifest.Parsed
	// seen holds what preparing read of the objects, which spares the first apply a second read.
	seen []*manifest.Object
	// settled marks the objects that need no apply unless someone has changed them. Only the process that prepared knows it.
	settled map[manifest.Key]bool
	// leftCRDs marks the CRDs that stay as they are. It goes with seen.
	leftCRDs map[manifest.Key]bool
}

// hook is one object of a hook document.
type hook struct {
	*releasev1.Hook
	object *manifest.Object
}

// newPlan decodes a record, and teaches the redactor its Secrets.
func (p *pass) newPlan(record *records.Record) (*plan, error) {
	return p.newPlanWith(nil, record)
}

func (p *pass) newPlanWith(parsed manifest.Parsed, record *records.Record) (*plan, error) {
	objects, err := parsed.Parse(record.Manifest, "the manifest")
	if err != nil {
		return nil, err
	}
	decoded := &plan{record: record, objects: manifest.LastOfEach(objects, p.intent.Release.Namespace), inventory: release.InventoryOf(objects), parsed: parsed}
	for _, document := range record.Hooks {
		parts, err := manifest.Parse(document.Manifest, document.Path)
		if err != nil {
			return nil, err
		}
		for _, object := range parts {
			decoded.hooks = append(decoded.hooks, hook{document, object})
		}
	}
	p.learnSecrets(decoded)
	return decoded, nil
}

func (p *pass) learnSecrets(decoded *plan) {
	LearnSecrets(&p.secrets, p.intent, p.history, decoded.record, decoded.everything())
}

// planOf returns the plan of a stored revision. An operation is never rendered again.
func (p *pass) planOf(ctx context.Context, entry records.Entry) (*plan, error) {
	if known := p.memory.plan; known != nil && known.uid == entry.UID {
		p.learnSecrets(known)
		return known, nil
	}
	record, err := p.load(ctx, entry)
	if err != nil {
		return nil, err
	}
	loaded, err := p.newPlan(record)
	if err != nil {
		return nil, err
	}
	loaded.uid, p.memory.plan = entry.UID, loaded
	return loaded, nil
}

func (p *plan) hookObjects() []*manifest.Object {
	objects := make([]*manifest.Object, len(p.hooks))
	for i, hook := range p.hooks {
		objects[i] = hook.object
	}
	return objects
}

func (p *plan) everything() []*manifest.Object { return slices.Concat(p.objects, p.hookObjects()) }

// hooksFor returns the hooks of an event in the order in which they run.
func (p *plan) hooksFor(event releasev1.HookEvent) []hook {
	var hooks []hook
	for _, candidate := range p.hooks {
		if slices.Contains(candidate.Events, event) {
			hooks = append(hooks, candidate)
		}
	}
	slices.SortStableFunc(hooks, func(a, b hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks
}

func (h hook) hasPolicy(policy releasev1.HookDeletePolicy) bool {
	if manifest.KindOf(h.object) == manifest.CRD {
		return false
	}
	if len(h.DeletePolicies) == 0 {
		return policy == releasev1.HookBeforeHookCreation
	}
	return slices.Contains(h.DeletePolicies, policy)
}

func (h hook) digest(event releasev1.HookEvent) records.Digest {
	return records.DigestOf(string(event), h.object.GetName(), h.Manifest)
}

// place gives each object its namespace. It is repeated as an operation goes on, since CRDs can arrive.
func (p *pass) place(ctx context.Context, objects []*manifest.Object) error {
	for _, object := range objects {
		if err := p.client.Place(ctx, object, p.intent.Release.Namespace); err != nil {
			return err
		}
	}
	return nil
}

// placeObjects is place for a manifest. Only then does a cluster-scoped object that was given two namespaces show as one.
func (p *pass) placeObjects(ctx context.Context, planned *plan) error {
	err := p.place(ctx, planned.objects)
	planned.objects = manifest.LastOfEach(planned.objects, p.intent.Release.Namespace)
	return err
}

// objectsOf returns the manifest objects of revisions, the newest revision's first, without placing them.
func (p *pass) objectsOf(ctx context.Context, revisions records.History) ([]*manifest.Object, error) {
	return p.objectsWith(ctx, nil, revisions)
}

// objectsWith shares the objects that known has, which may have been placed.
func (p *pass) objectsWith(ctx context.Context, known manifest.Parsed, revisions records.History) ([]*manifest.Object, error) {
	var objects []*manifest.Object
	for _, entry := range slices.Backward(revisions) {
		record, err := p.load(ctx, entry)
		if err != nil {
			return nil, err
		}
		parsed, err := known.Parse(record.Manifest, "the manifest")
		if err != nil {
			return nil, err
		}
		objects = append(objects, manifest.LastOfEach(parsed, p.intent.Release.Namespace)...)
	}
	return objects, nil
}

func keysOf(objects []*manifest.Object) map[manifest.Key]bool {
	keys := make(map[manifest.Key]bool, len(objects))
	for _, object := range objects {
		keys[manifest.KeyOf(object)] = true
	}
	return keys
}
