package cluster

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/merge"
)

// mergedWrite is an apply whose merge is done here, because the API server's cannot say what the chart means:
// a port under two names, an emptied map, a move between versions, or a field that excludes one which Helm does not own.
type mergedWrite struct {
	*Client
	desired, live *manifest.Object
	entries       []managedEntry
	owners        merge.Owners
}

// applyMerged follows a server-side apply that ended in refusal. It has the same preconditions, conflicts and owners afterwards.
func (c *Client) applyMerged(
	ctx context.Context, desired, live *manifest.Object, o ApplyOptions, refusal error,
) (written *manifest.Object, err error) {
	if isBeyondApply(refusal) {
		if err := c.checkDecodes(ctx, desired); err != nil {
			return nil, err
		}
	}
	if live != nil {
		written, err = c.updateMerged(ctx, desired, live, o, refusal)
	} else if o.DryRun {
		written, err = c.create(ctx, desired, metav1.CreateOptions{DryRun: dryRun})
	} else {
		written, err = c.create(ctx, desired, metav1.CreateOptions{})
	}
	if err != nil || o.DryRun {
		return written, err
	}
	return c.countAsApplied(ctx, written), nil
}

func (c *Client) updateMerged(
	ctx context.Context, desired, live *manifest.Object, o ApplyOptions, refusal error,
) (*manifest.Object, error) {
	w, err := c.newMergedWrite(desired, live, o, refusal)
	if err != nil {
		return nil, err
	}
	written, err := w.sendWithout(ctx, nil, o)
	if !mayBeCrowded(err) {
		return written, err
	}
	displaced, err := w.findDisplaced(ctx, err)
	if err != nil {
		return nil, err
	}
	return w.sendWithout(ctx, displaced, o)
}

func (c *Client) newMergedWrite(desired, live *manifest.Object, o ApplyOptions, refusal error) (*mergedWrite, error) {
	entries, err := o.entriesOf(live)
	if err != nil {
		return nil, err
	}
	// Without a webhook to convert it, an object is the same in each version. The field manager
	// still reads it in that of each entry, where a later version's field is an error.
	if isBeyondApply(refusal) && !manifest.IsBuiltIn(manifest.KindOf(live)) && strings.Contains(refusal.Error(), undeclaredField) {
		for i := range entries {
			entries[i].APIVersion = desired.GetAPIVersion()
		}
	}
	owners, err := ownersIn(entries)
	return &mergedWrite{Client: c, desired: desired, live: live, entries: entries, owners: owners}, err
}

// sendWithout sends a patch, so that it needs no right that an apply does not.
func (w *mergedWrite) sendWithout(ctx context.Context, displaced []fieldpath.Path, o ApplyOptions) (*manifest.Object, error) {
	merged, _ := merge.Merge(w.desired, w.live, w.owners, displaced...)
	if !o.Force {
		if err := w.checkConflicts(merged); err != nil {
			return nil, err
		}
	}
	merged = conditionalOn(w.live, merged)
	merged.SetManagedFields(w.entries)
	patch := []map[string]any{{"op": "replace", "path": "", "value": merged.Object}}
	written, err := w.write(ctx, w.rest.Patch(types.JSONPatchType), merged, patch, o)
	if details := statusOf(err).Details; apierrors.IsNotFound(err) && details != nil && details.Name == merged.GetName() {
		return nil, errVanished
	}
	if slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return cause.Field == "patch" }) {
		// The API server's own words quote the whole object, with others' secrets.
		return nil, withField(apierrors.NewBadRequest("a value is not of its field's type"), merged)
	}
	return written, err
}

// checkConflicts refuses to change a field that another manager owns, as an unforced apply does.
func (w *mergedWrite) checkConflicts(merged *manifest.Object) error {
	var causes []metav1.StatusCause
	var texts []string
	for _, entry := range w.entries {
		if roleOf(entry) == Installer || entry.Subresource == "status" {
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return err
		}
		fields.Leaves().Iterate(func(path fieldpath.Path) {
			before, _ := merge.At(w.live.Object, path)
			if after, _ := merge.At(merged.Object, path); !reflect.DeepEqual(before, after) {
				message := fmt.Sprintf("conflict with %q", entry.Manager)
				causes = append(causes,
					metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict, Message: message, Field: path.String()})
				texts = append(texts, message+": "+path.String())
			}
		})
	}
	if causes == nil {
		return nil
	}
	return apierrors.NewApplyConflict(causes, strings.Join(texts, ", "))
}

// countAsApplied moves the fields of a plain write to Helm's apply, so that the helm CLI does not conflict with them.
// That needs no fence, since it changes no value and every operation begins with it, which also makes up for a failure here.
// It returns nothing newer than written but that move.
func (c *Client) countAsApplied(ctx context.Context, written *manifest.Object) *manifest.Object {
	const tries = 4 // The object's controller is writing its status just now.
	moved, err := c.TakeOverFields(ctx, written, Takeover{})
	for range tries {
		if !IsRace(err) {
			break
		}
		live, _ := c.GetVersion(ctx, manifest.KeyOf(written), written.GroupVersionKind().Version)
		if live == nil || live.GetUID() != written.GetUID() {
			break
		}
		_, err = c.TakeOverFields(ctx, live, Takeover{})
	}
	return cmp.Or(moved, written)
}

func ownersIn(entries []managedEntry) (merge.Owners, error) {
	owners := merge.Owners{Helm: fieldpath.NewSet(), Others: fieldpath.NewSet()}
	for _, entry := range entries {
		fields, err := fieldsOf(entry)
		if err != nil {
			return owners, err
		}
		if roleOf(entry) == Installer {
			owners.Helm = owners.Helm.Union(fields)
		} else {
			owners.Others = owners.Others.Union(fields)
		}
	}
	return owners, nil
}
