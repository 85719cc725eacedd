package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Without its records, nothing says which hooks a release has run, nor whether a person had rolled it back.
// So one that still runs waits for a person, and is then upgraded, never installed.

// errTakeUp means that what was drafted as an install must be drafted again as an upgrade.
var errTakeUp = errors.New("the release is running")

func explainLoss(i *release.Intent, evidence string) string {
	return fmt.Sprintf("%s; restore them from a backup, or upgrade the live objects to the declaration, which runs no install hook, with: %s",
		evidence, i.RetryCommand())
}

func headIsLost(f facts) decision {
	switch {
	case !f.owned() || !f.history.LacksHead():
		return decision{}
	case f.intent.AsksToTakeUp():
		return do(actDeploy, "a retry was asked for")
	case f.intent.RecordsLost == "" && !f.tidied:
		return do(actNoteLoss, "records are missing")
	}
	evidence := fmt.Sprintf("Helm's records after revision %d are missing", f.history.Head().Revision)
	return report(release.Stalled, release.ReasonRecordsMissing, "%s", explainLoss(f.intent, evidence))
}

func (p *pass) noteLoss(ctx context.Context) error {
	if p.intent.RecordsLost != "" || (p.memory.command != nil && p.readOnly) {
		return nil
	}
	return p.annotate(ctx, v1alpha1.RecordsLostAnnotation, &p.intent.RecordsLost, p.intent.LossMark())
}

// hasBeenInstalled reports whether some revision has succeeded since the last uninstall, even if its record is gone.
func (p *pass) hasBeenInstalled() bool {
	_, deployed := p.history.LastDeployed()
	return deployed || p.history.LacksHead() || slices.ContainsFunc(p.history.Live(), func(entry records.Entry) bool {
		return entry.Operation != nil && (entry.Operation.Verb == records.Upgrade || entry.Operation.Verb == records.Rollback)
	})
}

// checkNotRunning stops a first install over the objects of a running release. It reads nothing unless the checks of the draft saw one.
func (p *pass) checkNotRunning(ctx context.Context, next *draft) error {
	if len(p.history.Live()) > 0 || p.takesUp {
		return nil
	}
	running, err := p.runningObject(ctx, next.plan)
	if running == nil || err != nil {
		return err
	}
	if err := p.confirm(ctx); err != nil { // Another replica may have just installed it.
		return err
	}
	if p.takesUp = p.intent.AsksToTakeUp(); p.takesUp {
		return errTakeUp
	}
	if err := p.noteLoss(ctx); err != nil {
		return err
	}
	evidence := fmt.Sprintf("%s belongs to Helm release %s, whose records are missing", manifest.KeyOf(running), p.intent.Release)
	return fault.Permanent(release.ReasonRecordsMissing, "%s", explainLoss(p.intent, evidence))
}

// runningObject returns one that neither an uninstall nor the deletion of the release's namespace would have left, or nil.
func (p *pass) runningObject(ctx context.Context, prepared *plan) (*manifest.Object, error) {
	// An uninstall that is on record accounts for whatever it left.
	witnesses, uninstalled := p.witnesses(prepared), p.history.Head().LastWrite
	i := slices.IndexFunc(witnesses, func(live *manifest.Object) bool {
		return p.removable(live) && live.GetDeletionTimestamp() == nil && live.GetLabels()[KeptLabel] == "" && !isStrayCopy(live) &&
			live.GetCreationTimestamp().After(uninstalled)
	})
	if i < 0 {
		return nil, nil
	}
	running := witnesses[i]
	namespace, err := p.client.Core.Namespaces().Get(ctx, p.intent.Release.Namespace, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
	case err != nil || namespace.DeletionTimestamp != nil:
		return nil, ignore(err, apierrors.IsNotFound)
	case running.GetCreationTimestamp().Time.Before(namespace.CreationTimestamp.Time):
		return nil, nil // It has outlived an earlier namespace of that name.
	}
	return running, nil
}

// witnesses returns the live forms, or nil for each that is absent, of those of a plan's objects that best show whether it runs.
func (p *pass) witnesses(prepared *plan) []*manifest.Object {
	var inside, outside, claims []*manifest.Object
	for i, live := range prepared.seen {
		object := prepared.objects[i]
		switch kind := manifest.KindOf(object); {
		case manifest.HasResourcePolicy(object), kind == manifest.Volume, kind == manifest.Namespace, kind == manifest.CRD:
		case kind == manifest.Claim:
			claims = append(claims, live)
		case object.GetNamespace() == p.intent.Release.Namespace:
			inside = append(inside, live)
		default:
			outside = append(outside, live)
		}
	}
	// What is outside the namespace outlives its deletion, and a claim may have been spared without a mark.
	switch {
	case len(inside) > 0:
		return inside
	case len(outside) > 0:
		return outside
	}
	return claims
}
