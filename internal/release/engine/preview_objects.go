package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release/records"
)

// effect is what a revision would do to one object. before is nil if that does not exist.
type effect struct {
	before, after      *manifest.Object
	warnings, refusals []string
	data               []PlannedData
}

// show fills in the hooks and changes of a draft whose objects have been read.
func (p *pass) show(ctx context.Context, shown *Preview, next *draft, crds *crdSet) (err error) {
	operation := next.operation
	shown.Action, shown.Revision, shown.Chart = plannedVerbs[operation.Verb], next.plan.record.Revision, operation.Chart
	if head := p.history.Head(); head.Resumable() {
		shown.Warnings = append(shown.Warnings, fmt.Sprintf("revision %d is unfinished, and would be abandoned", head.Revision))
	}
	if shown.Hooks, err = p.plannedHooks(ctx, next.plan, operation); err != nil {
		return err
	}
	var effects []effect
	if operation.Verb != records.Rollback {
		if effects, err = p.effectsBeforeClaim(ctx, crds); err != nil {
			return err
		}
	}
	ofManifest, err := p.effectsOf(ctx, next, crds)
	if err != nil {
		return err
	}
	before, err := p.wouldPrune(ctx, shown, next, crds)
	if err != nil {
		return err
	}
	var after []*manifest.Object
	for _, effect := range append(effects, ofManifest...) {
		if after = append(after, withoutBookkeeping(effect.after)); effect.before != nil {
			before = append(before, withoutBookkeeping(effect.before))
		}
		shown.Data = append(shown.Data, effect.data...)
		shown.Warnings, shown.Refusals = append(shown.Warnings, effect.warnings...), append(shown.Refusals, effect.refusals...)
	}
	shown.Changes = objectdiff.Compare(before, after, &p.secrets)
	return nil
}

func (p *pass) plannedHooks(ctx context.Context, planned *plan, operation *records.Operation) ([]PlannedHook, error) {
	if err := p.place(ctx, planned.hookObjects()); err != nil {
		return nil, err
	}
	steps := []records.Step{records.PreHooks, records.PostHooks}
	if operation.Options.Test {
		steps = append(steps, records.Test)
	}
	var hooks []PlannedHook
	for _, step := range steps {
		event := eventOf(operation.Verb, step)
		for _, hook := range planned.hooksFor(event) {
			key := manifest.KeyOf(hook.object)
			done := key.RunsToCompletion() && slices.Contains(operation.Inherited, hook.digest(event))
			if !done && !slices.Contains(operation.SkipHooks, key.Name) {
				key.Name, key.Namespace = p.secrets.Text(key.Name), p.secrets.Text(key.Namespace)
				hooks = append(hooks, PlannedHook{Event: string(event), Key: key})
			}
		}
	}
	return hooks, nil
}

// effectsBeforeClaim are those on the namespace and on crds/.
func (p *pass) effectsBeforeClaim(ctx context.Context, crds *crdSet) ([]effect, error) {
	var namespace effect
	var err error
	metadata := p.intent.NamespaceMetadata
	if namespace.after, err = p.missingNamespace(ctx); namespace.after == nil && err == nil && metadata != nil {
		namespace.before, err = p.client.Get(ctx, manifest.NewKey(manifest.Namespace, "", p.intent.Release.Namespace))
		namespace.after = namespace.before.DeepCopy()
	}
	if err != nil {
		return nil, err
	}
	var effects []effect
	if after := namespace.after; after != nil {
		if metadata != nil {
			after.SetLabels(labels.Merge(after.GetLabels(), metadata.Labels))
			after.SetAnnotations(labels.Merge(after.GetAnnotations(), metadata.Annotations))
		}
		effects = append(effects, namespace)
	}
	for i, crd := range crds.desired {
		if !crds.write[i] {
			continue
		}
		if crds.live[i] != nil {
			if crd, err = p.client.Apply(ctx, crd, crds.live[i], cluster.ApplyOptions{Force: true, DryRun: true}); err != nil {
				return nil, staleIfRaced(err)
			}
		}
		effects = append(effects, effect{before: crds.live[i], after: crd})
	}
	return effects, nil
}

// effectsOf asks the API server what would become of each object of the manifest.
func (p *pass) effectsOf(ctx context.Context, next *draft, crds *crdSet) ([]effect, error) {
	objects, options := next.plan.objects, next.operation.Options
	earlier, err := p.objectsOf(ctx, p.history.Live())
	if err == nil {
		err = p.place(ctx, earlier)
	}
	if err == nil && next.operation.Verb == records.Rollback { // It has had no checks.
		next.plan.leftCRDs, err = p.crdsToLeave(ctx, next.plan, next.plan.seen, next.operation, p.history)
	}
	if err != nil {
		return nil, err
	}
	stored := map[manifest.Key]*manifest.Object{}
	for _, object := range slices.Backward(earlier) {
		p.intent.Release.Own(object)
		stored[manifest.KeyOf(object)] = object
	}
	supplied := slices.DeleteFunc(slices.Concat(crds.desired, objects), func(object *manifest.Object) bool { return manifest.KindOf(object) != manifest.CRD })
	writer, effects := p.newWriter(objects, options), make([]effect, len(objects))
	return effects, inParallel(len(objects), func(i int) error {
		object := objects[i]
		if next.plan.leftCRDs[manifest.KeyOf(object)] {
			effects[i] = effect{before: next.plan.seen[i], after: next.plan.seen[i]}
			return nil
		}
		return p.fenced(ctx, p.confirm, object, next.plan.seen[i], func(live *manifest.Object) error {
			desired, _, err := writer.desired(ctx, object, live)
			if err != nil {
				return err
			}
			var refusals []string
			how := cluster.ApplyOptions{Force: !mayConflict(live, options), DryRun: true, Lenient: options.ClientSide}
			result, err := p.client.Apply(ctx, desired, live, how)
			if cluster.IsFieldConflict(err) { // The diff still shows what the conflict is about.
				refusals, how.Force = []string{p.secrets.Error(p.diagnose(err).Error())}, true
				result, err = p.client.Apply(ctx, desired, live, how)
			}
			if cluster.IsRace(err) && live != nil {
				return err
			}
			// An object cannot be judged by a CRD that the revision is yet to write.
			if slices.ContainsFunc(supplied, func(crd *manifest.Object) bool { return manifest.Defines(crd, object.GroupVersionKind()) }) && err != nil {
				result, err = nil, nil
			}
			effects[i] = effect{before: live, after: result}
			// A dry run keeps the fields that a client-side apply wrote and the chart has dropped.
			if was := stored[manifest.KeyOf(object)]; live == nil {
				effects[i].after = desired
			} else if result == nil || (was != nil && cluster.WrittenClientSide(live, options.Predecessor)) {
				p.secrets.AddObject(live.Object)
				effects[i] = effect{before: cmp.Or(was, live), after: object.DeepCopy()}
				p.intent.Release.Own(effects[i].after)
			}
			effects[i].refusals = refusals
			p.explainDryRun(&effects[i], live, options, err)
			if live == nil || !options.Replace {
				return nil
			}
			return effects[i].warnOfAdditions(cmp.Or(result, live), options.Predecessor)
		})
	})
}

// mayConflict is false where the real apply is forced, or follows a takeover or deletion that a dry run cannot make.
func mayConflict(live *manifest.Object, options records.Options) bool {
	return live != nil && !options.ForceConflicts && !options.Replace && live.GetDeletionTimestamp() == nil &&
		!isStrayCopy(live) && !cluster.WrittenClientSide(live, options.Predecessor)
}

// warnOfAdditions names those whose fields a dry run keeps, and a replacing upgrade removes.
func (e *effect) warnOfAdditions(applied *manifest.Object, predecessor string) error {
	managers, err := cluster.ManagersOf(applied)
	declared := fieldpath.NewSet()
	if i := slices.IndexFunc(managers, func(manager cluster.Manager) bool { return manager.Applies }); i >= 0 {
		declared = managers[i].Fields
	}
	var names []string
	for _, manager := range managers {
		if manager.Role != cluster.Outsider || manager.Subresource != "" || manager.Name == predecessor {
			continue
		}
		for path := range manager.Fields.Leaves().Difference(declared).All() {
			if cluster.Dispensable(manifest.KindOf(applied), path) && !slices.Contains(names, manager.Name) {
				names = append(names, manager.Name)
			}
		}
	}
	if names != nil {
		e.warnings = append(e.warnings, fmt.Sprintf("%s would also lose the fields that %s added; to keep them, put them in the chart's values or turn forceUpgrade off",
			manifest.KeyOf(applied), strings.Join(names, " and ")))
	}
	return err
}

func (p *pass) explainDryRun(about *effect, live *manifest.Object, options records.Options, err error) {
	key := manifest.KeyOf(about.after)
	switch fields := cluster.ImmutableFields(err); {
	case err == nil, apierrors.IsNotFound(err), errors.Is(err, cluster.ErrUnknownKind): // Its namespace or kind is yet to come.
	case fields != nil && options.RecreateImmutable && live != nil && whyBound(live) != "" && p.intent.DeleteData:
		about.data = append(about.data, p.plannedData(keptObject{live, whyBound(live)}, true))
		fallthrough
	case fields != nil && options.RecreateImmutable && (live == nil || whyBound(live) == ""):
		about.warnings = append(about.warnings, fmt.Sprintf("%s would be deleted and created again, because %s is immutable", key, strings.Join(fields, " and ")))
	case fields != nil:
		about.warnings = append(about.warnings, fmt.Sprintf("%s cannot be updated as it is now, because %s is immutable", key, strings.Join(fields, " and ")))
	case about.before == nil && cluster.IsRejected(err) && p.intent.Preflight:
		about.refusals = append(about.refusals, p.secrets.Error(err.Error()))
	default:
		about.warnings = append(about.warnings, "not checked: "+p.secrets.Error(err.Error()))
	}
}

// withoutBookkeeping returns a copy of an object that lacks what the API server keeps for itself.
func withoutBookkeeping(object *manifest.Object) *manifest.Object {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	// This copy can hold secrets that have since been replaced.
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", manifest.CreatedUnderAnnotation)
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return object
}
