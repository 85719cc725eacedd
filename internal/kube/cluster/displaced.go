package cluster

import (
	"context"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/merge"
)

// findDisplaced returns the undeclared fields that the declared ones exclude, such as a default rollingUpdate beside the
// type Recreate, or someone's value beside a valueFrom. No schema tells of those, so each is tried in a dry run.
func (w *mergedWrite) findDisplaced(ctx context.Context, refusal error) (displaced []fieldpath.Path, err error) {
	_, undeclared := merge.Merge(w.desired, w.live, w.owners)
	undeclared = slices.DeleteFunc(undeclared, func(path fieldpath.Path) bool {
		return *path[0].FieldName == "metadata" || !Dispensable(manifest.KindOf(w.live), path)
	})
	if len(cured(refusal, w.tryWithout(ctx, undeclared))) == 0 {
		return nil, refusal // The declared fields are at fault by themselves.
	}
	for _, path := range undeclared {
		err := w.tryWithout(ctx, append(slices.Clone(displaced), path))
		if err != nil && !IsInvalid(err) && !IsAdmissionRefusal(err) {
			return nil, err
		}
		remains := IsInvalid(err)
		if remains && (!mayBeCrowded(err) || len(causesOf(err)) >= len(causesOf(refusal))) {
			continue
		}
		if slices.ContainsFunc(cured(refusal, err), func(cause metav1.StatusCause) bool { return !w.givesWay(path, cause) }) {
			continue
		}
		if displaced, refusal = append(displaced, path), err; !remains {
			return displaced, nil
		}
	}
	return nil, refusal
}

func (w *mergedWrite) tryWithout(ctx context.Context, displaced []fieldpath.Path) error {
	_, err := w.sendWithout(ctx, displaced, ApplyOptions{Force: true, DryRun: true, VerdictOnly: true})
	return err
}

// cured returns the causes of one refusal that a later one lacks. It leaves out their fields, whose indexes may have moved.
func cured(before, after error) []metav1.StatusCause {
	causes := slices.Clone(causesOf(before))
	for _, left := range causesOf(after) {
		if i := slices.IndexFunc(causes, func(cause metav1.StatusCause) bool { return cause.Message == left.Message }); i >= 0 {
			causes = slices.Delete(causes, i, i+1)
		}
	}
	return causes
}

// exclusion matches how validation says of built-in kinds that two fields cannot stand together, where its code does not.
var exclusion = regexp.MustCompile(`may not be specified when|only allowed for|can only be set when|\bboth\b|exactly one|only one`)

// givesWay reports whether an undeclared field may go to cure a cause. Someone's may only if it is the
// alternative to a declared one. A limit that the chart would pass, or a sidecar that needs a dropped volume, is not.
func (w *mergedWrite) givesWay(path fieldpath.Path, cause metav1.StatusCause) bool {
	live, _ := merge.At(w.live.Object, path)
	_, isMap := live.(map[string]any)
	switch byHelm, byOthers := w.owners.At(path); {
	case !byOthers:
		return true
	case path[len(path)-1].FieldName == nil:
		return cause.Type == metav1.CauseTypeFieldValueDuplicate
	case byHelm && isMap: // The chart has dropped it, and what others put in it cannot stand alone.
		return true
	case cause.Type == metav1.CauseTypeForbidden:
		return true
	case cause.Type != metav1.CauseTypeFieldValueInvalid:
		return false
	case manifest.IsBuiltIn(manifest.KindOf(w.live)):
		return exclusion.MatchString(withoutValue(cause.Message))
	}
	return w.choosesAnew(path[:len(path)-1])
}

// choosesAnew reports whether the chart gives a map a new member, or a new text such as a type. A CRD's rule may say anything.
func (w *mergedWrite) choosesAnew(path fieldpath.Path) bool {
	declared, _ := merge.At(w.desired.Object, path)
	live, _ := merge.At(w.live.Object, path)
	fields, _ := declared.(map[string]any)
	current, _ := live.(map[string]any)
	for name, field := range fields {
		if text, isText := field.(string); current[name] == nil || (isText && current[name] != text) {
			return true
		}
	}
	return false
}
