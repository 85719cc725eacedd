package records

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Writer changes a release's records, each only if it is still as it was read, and keeps History up to date.
type Writer struct {
	Reader
	now func() time.Time
}

// NewWriter returns one that has read nothing, and has yet to be connected.
func NewWriter(now func() time.Time) *Writer {
	return &Writer{Reader: Reader{loaded: map[bodyKey]*Record{}}, now: now}
}

// Connect says how to reach the records. mirror may be nil.
func (w *Writer) Connect(store *Store, mirror *Mirror) { w.store, w.mirror = store, mirror }

func (w *Writer) wrote(meta metav1.ObjectMeta, body *Record) error {
	entry, err := parseEntry(meta)
	if err != nil {
		return err
	}
	if w.History = w.History.With(entry); body != nil {
		w.loaded[bodyKey{entry.UID, entry.Status}] = body
	}
	return nil
}

func (w *Writer) unixNow() string { return strconv.FormatInt(w.now().Unix(), 10) }

// Create adds a revision, which inherits the custom labels of the head as it would
// in Helm. It returns ErrStale if the name is taken, by whomever.
func (w *Writer) Create(ctx context.Context, encoded Encoded, stamp Stamp, operation *Operation) error {
	revision := strconv.Itoa(encoded.record.Revision)
	own := map[string]string{labelName: w.store.at.Name, labelOwner: ownerHelm, labelVersion: revision}
	entry := Entry{Revision: encoded.record.Revision, Stamp: &stamp, Operation: operation, meta: metav1.ObjectMeta{
		Name:   manifest.RecordPrefix + w.store.at.Name + ".v" + revision,
		Labels: merged(w.History.Head().meta.Labels, own),
	}}
	for _, name := range []string{labelModifiedAt, labelOfferedBy, labelFollowed} {
		delete(entry.meta.Labels, name)
	}
	created, err := w.store.bodies.put(ctx, w.metaFor(entry, encoded.record, labelCreatedAt), encoded.data)
	if apierrors.IsAlreadyExists(err) {
		return w.whyTaken(ctx, entry.meta.Name)
	}
	if err != nil {
		return fmt.Errorf("write the record of revision %s: %w", revision, err)
	}
	return w.wrote(created, nil)
}

// whyTaken returns ErrStale if reading the history again can help.
func (w *Writer) whyTaken(ctx context.Context, name string) error {
	holder, err := w.store.metadata.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the API server said that %s exists, and then that it does not", name)
	case err != nil:
		return err
	case ReleaseOf(holder) != w.store.at.Name:
		return fault.Permanent(ReasonUnreadable,
			"%s/%s exists without the labels of a Helm record; restore its labels or delete it", holder.Namespace, name)
	}
	return ErrStale
}

// Save writes the stamp and operation of entry, and leaves the body alone.
func (w *Writer) Save(ctx context.Context, entry Entry) error {
	labels, annotations := merged(entry.Stamp.labels(), map[string]string{labelModifiedAt: w.unixNow()}), map[string]string{}
	if entry.Operation != nil {
		labels, annotations[operationAnnotation] = merged(labels, entry.Operation.summary()), entry.Operation.annotation()
	}
	if entry.Offer.By != "" && entry.Offer.By != entry.Stamp.Owner.UID {
		labels[labelOfferedBy], annotations[inventoryAnnotation] = "", ""
	}
	return w.patch(ctx, entry, labels, annotations)
}

// patch changes the metadata of a revision that is still as it was read. An empty text removes a key.
func (w *Writer) patch(ctx context.Context, entry Entry, labels, annotations map[string]string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"uid": entry.UID, "resourceVersion": entry.ResourceVersion,
		"labels": changes(entry.meta.Labels, labels), "annotations": changes(entry.meta.Annotations, annotations),
	}})
	if err != nil {
		return err
	}
	// For a plain merge patch, the API server would turn the whole body into JSON and back.
	asPawl := metav1.PatchOptions{FieldManager: fieldManager}
	saved, err := w.store.metadata.Patch(ctx, entry.meta.Name, types.StrategicMergePatchType, patch, asPawl)
	if err != nil {
		return staleOr(err, "save progress on", entry)
	}
	return w.wrote(saved.ObjectMeta, nil)
}

// changes returns a merge patch for those of the wanted entries that differ.
func changes(stored, wanted map[string]string) map[string]*string {
	patch := map[string]*string{}
	for name, value := range wanted {
		switch value {
		case stored[name]:
		case "":
			patch[name] = nil
		default:
			patch[name] = &value
		}
	}
	return patch
}

// Rewrite replaces the body of a revision, along with the stamp and operation of entry.
// The caller must not change it afterwards.
func (w *Writer) Rewrite(ctx context.Context, entry Entry, record *Record) error {
	data, err := encode(record, MaxRecordBytes)
	if err != nil {
		return err
	}
	updated, err := w.store.bodies.put(ctx, w.metaFor(entry, record, labelModifiedAt), data)
	if err != nil {
		return staleOr(err, "update", entry)
	}
	return w.wrote(updated, record)
}

// Restate changes a revision's status, and its description unless that is "".
func (w *Writer) Restate(ctx context.Context, entry Entry, status Status, description string) error {
	stored, err := w.Load(ctx, entry)
	if err != nil {
		return err
	}
	record := *stored
	record.Info.Status, record.Info.Description = status, cmp.Or(description, record.Info.Description)
	return w.Rewrite(ctx, entry, &record)
}

// Delete removes revisions that are still as they were read, in order.
func (w *Writer) Delete(ctx context.Context, entries ...Entry) error {
	for _, entry := range entries {
		unchanged := &metav1.Preconditions{UID: &entry.UID, ResourceVersion: &entry.ResourceVersion}
		err := w.store.metadata.Delete(ctx, entry.meta.Name, metav1.DeleteOptions{Preconditions: unchanged})
		if err != nil && !apierrors.IsNotFound(err) {
			return staleOr(err, "delete", entry)
		}
		w.History = slices.DeleteFunc(slices.Clone(w.History), func(other Entry) bool { return other.UID == entry.UID })
	}
	return nil
}

func (w *Writer) metaFor(e Entry, record *Record, timeLabel string) metav1.ObjectMeta {
	meta := e.meta
	meta.Labels = merged(meta.Labels, map[string]string{labelStatus: string(record.Info.Status), timeLabel: w.unixNow()})
	if e.Stamp != nil {
		meta.Labels = merged(meta.Labels, e.Stamp.labels())
	}
	if e.Operation != nil {
		meta.Labels = merged(meta.Labels, e.Operation.summary())
		meta.Annotations = merged(meta.Annotations, map[string]string{operationAnnotation: e.Operation.annotation()})
	}
	maps.DeleteFunc(meta.Labels, func(name, value string) bool { return value == "" && strings.HasPrefix(name, labelPrefix) })
	return meta
}

func merged(under, over map[string]string) map[string]string {
	result := make(map[string]string, len(under)+len(over))
	maps.Copy(result, under)
	maps.Copy(result, over)
	return result
}

// Offer notes an offer on the head. That wakes every declaration of the release, in any shard or hub.
func (w *Writer) Offer(ctx context.Context, head Entry, offer Offer) error {
	room := apivalidation.TotalAnnotationSizeLimitB - len(head.meta.Annotations[operationAnnotation]) - recordHeadroom
	if len(offer.Inventory) > min(room, maxOfferedInventory) {
		offer.Inventory = ""
	}
	labels := map[string]string{labelOfferedBy: string(offer.By)}
	return w.patch(ctx, head, labels, map[string]string{inventoryAnnotation: offer.Inventory})
}

// MarkFollowed notes on a failed install that a later one has succeeded.
func (w *Writer) MarkFollowed(ctx context.Context, entry Entry) error {
	return w.patch(ctx, entry, map[string]string{labelFollowed: strconv.Itoa(entry.Revision)}, nil)
}
