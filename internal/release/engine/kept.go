package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

const (
	// KeptLabel is on each object that the gate has kept. The annotation of that name holds a KeptMark.
	KeptLabel  = "pawl.dev/kept"
	keptFormat = 1
	// maxKeptEvents bounds the events of one pass.
	maxKeptEvents = 10
)

// KeptMark says who kept an object, and why. The helm CLI leaves it on an object that it takes up again.
type KeptMark struct {
	Format    int    `json:"format"`
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	// Why follows the word "because", and has been redacted.
	Why string `json:"why"`
	// StatefulSet names the one that a claim was made for, in the claim's namespace.
	StatefulSet string `json:"statefulSet,omitempty"`
}

// KeptMarkOf reports whether an object has been marked as kept, and how.
func KeptMarkOf(live *manifest.Object) (mark KeptMark, kept bool) {
	err := json.Unmarshal([]byte(manifest.Annotation(live, KeptLabel)), &mark)
	return mark, err == nil && mark.Format == keptFormat
}

// KeptBy returns the release that kept the object.
func (m KeptMark) KeptBy() manifest.Release {
	return manifest.Release{Namespace: m.Namespace, Name: m.Release}
}

// IsTakenUp reports whether the marked object is in use again. declared holds the objects of the release's newest revision.
func (m KeptMark) IsTakenUp(live *manifest.Object, declared []*manifest.Object) bool {
	if owner := manifest.ReleaseOf(live); owner.Name != "" && owner != m.KeptBy() {
		return true
	}
	needed := manifest.KeyOf(live)
	if m.StatefulSet != "" {
		needed = manifest.NewKey(manifest.StatefulSet, needed.Namespace, m.StatefulSet)
	}
	return slices.ContainsFunc(declared, func(object *manifest.Object) bool {
		inPlace := needed.Namespace == "" || cmp.Or(object.GetNamespace(), m.Namespace) == needed.Namespace
		return inPlace && manifest.KindOf(object) == needed.GroupKind() && object.GetName() == needed.Name
	})
}

// DeleteCommand returns the words of the command that deletes an object.
func DeleteCommand(key manifest.Key) []string {
	words := []string{"kubectl", "delete", strings.ToLower(key.GroupKind().String()) + "/" + key.Name}
	if key.Namespace != "" {
		words = append(words, "-n", key.Namespace)
	}
	return words
}

// markKept lets people find an object when its declaration has gone. One that may not be marked is kept all the same.
func (p *pass) markKept(ctx context.Context, confirm func(context.Context) error, kept keptObject, statefulSet string) error {
	release := p.intent.Release
	text, _ := json.Marshal(KeptMark{keptFormat, release.Namespace, release.Name, p.printable(kept.why), statefulSet}) // It holds only plain values.
	return ignore(p.amend(ctx, confirm, kept.live, func(live *manifest.Object) {
		manifest.SetLabel(live, KeptLabel, "true")
		manifest.SetAnnotation(live, KeptLabel, string(text))
	}), cannotLook)
}

func isUnmarked(kept keptObject) bool {
	_, marked := KeptMarkOf(kept.live)
	return !marked
}

// amend changes an object that was read before the last confirmation, unless it has gone.
func (p *pass) amend(ctx context.Context, confirm func(context.Context) error, seen *manifest.Object, change func(*manifest.Object)) error {
	return p.fenced(ctx, confirm, seen, seen, func(live *manifest.Object) error {
		if live == nil || live.GetUID() != seen.GetUID() {
			return nil
		}
		_, err := p.client.Amend(ctx, live, change)
		return err
	})
}

// announceKept gives each object one event in a pass.
func (p *pass) announceKept(all ...keptObject) {
	for _, kept := range all {
		key, where := manifest.KeyOf(kept.live), ""
		if p.intent.Remote != nil {
			where = " in its cluster"
		}
		message := p.printable(fmt.Sprintf("%s is kept, because %s; declare it again to take it up, or delete it and its data%s with: %s",
			key, kept.why, where, strings.Join(DeleteCommand(key), " ")))
		told := slices.DeleteFunc(slices.Clone(p.events), func(event release.Event) bool { return event.Reason != release.EventDataKept })
		switch {
		case len(told) > maxKeptEvents || slices.ContainsFunc(told, func(event release.Event) bool { return event.Message == message }):
		case len(told) == maxKeptEvents:
			p.warn(release.EventDataKept, "more objects are kept; list them%s with: pawl doctor", where)
		default:
			p.warn(release.EventDataKept, "%s", message)
			if key.GroupKind() == manifest.CRD && p.intent.CRDsInUse == release.LeaveCRDsInUse {
				p.warn(release.ReasonCRDInUse, "CRD %s is left in place, because %s", key.Name, kept.why)
			}
		}
	}
}

// takeUp removes the marks from the kept objects that this revision has declared again.
func (o *operation) takeUp(ctx context.Context) error {
	var marked []*manifest.Object
	for _, applied := range o.applied {
		if applied == nil {
			continue
		}
		if _, kept := KeptMarkOf(applied); kept {
			marked = append(marked, applied)
		}
		if !deletesClaims(applied, whenDeleted) || applied.GetCreationTimestamp().Time.Before(o.history.Head().Created) {
			continue
		}
		claims, err := o.client.ListMetadata(ctx, manifest.Claim.WithVersion("v1"), applied.GetNamespace(), KeptLabel)
		if err != nil && !cluster.IsUnauthorized(err) {
			return err
		}
		marked = append(marked, slices.DeleteFunc(claims, func(claim *manifest.Object) bool { return ordinalOf(claim, applied) == "" })...)
	}
	return inParallel(len(marked), func(i int) error {
		return ignore(o.amend(ctx, o.confirm, marked[i], func(live *manifest.Object) {
			unstructured.RemoveNestedField(live.Object, "metadata", "labels", KeptLabel)
			unstructured.RemoveNestedField(live.Object, "metadata", "annotations", KeptLabel)
			// With that mark, it would pass for a late create of the release that was uninstalled.
			unstructured.RemoveNestedField(live.Object, "metadata", "annotations", manifest.CreatedUnderAnnotation)
		}), cannotLook)
	})
}
