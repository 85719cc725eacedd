package records

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"pawl.dev/pawl/internal/fault"
)

const (
	secretPrefix = "sh.helm.release.v1."
	secretType   = "helm.sh/release.v1"
	dataKey      = "release"
	fieldManager = "pawl"
)

// ErrStale means that a record is no longer as it was read. The caller must read the history again.
var ErrStale = errors.New("the release's history changed")

// Store reaches the records of one release. It never reads from a cache.
type Store struct {
	name     string
	bodies   bodies
	metadata metadata.ResourceInterface
}

// NewStore returns the store of one release.
func NewStore(core corev1client.CoreV1Interface, meta metadata.Interface, at Location) *Store {
	store := &Store{name: at.Name, bodies: secretBodies{core.Secrets(at.Namespace)}, metadata: meta.Resource(at.Driver.resource()).Namespace(at.Namespace)}
	if at.Driver == ConfigMaps {
		store.bodies = configMapBodies{core.ConfigMaps(at.Namespace)}
	}
	return store
}

// History lists the revisions without their bodies.
func (s *Store) History(ctx context.Context) (History, error) {
	selector := labels.Set{labelOwner: ownerHelm, labelName: s.name}
	list, err := s.metadata.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("read Helm's records: %w", err)
	}
	return ParseHistory(list.Items)
}

// Load reads the body of a revision.
func (s *Store) Load(ctx context.Context, entry Entry) (*Record, error) {
	return s.load(ctx, entry, false)
}

// Measure is Load, and also returns how many of MaxRecordBytes the record takes.
func (s *Store) Measure(ctx context.Context, entry Entry) (*Record, int, error) {
	meta, data, err := s.bodies.get(ctx, entry.meta.Name)
	if err != nil {
		return nil, 0, staleOr(err, "read", entry)
	}
	record, err := decodeNamed(meta, data)
	return record, len(data), err
}

// LoadUnchanged is Load for a revision that no one may have written to since entry was read.
func (s *Store) LoadUnchanged(ctx context.Context, entry Entry) (*Record, error) {
	return s.load(ctx, entry, true)
}

func (s *Store) load(ctx context.Context, entry Entry, unchanged bool) (*Record, error) {
	meta, data, err := s.bodies.get(ctx, entry.meta.Name)
	if err != nil {
		return nil, staleOr(err, "read", entry)
	}
	if meta.UID != entry.UID || (unchanged && meta.ResourceVersion != entry.ResourceVersion) {
		return nil, ErrStale
	}
	return decodeNamed(meta, data)
}

func decodeNamed(meta metav1.ObjectMeta, data []byte) (*Record, error) {
	record, err := decode(data)
	if err != nil {
		return nil, fault.Permanent(ReasonUnreadable, "cannot use the Helm record %s/%s: %w; restore it from a backup or delete it", meta.Namespace, meta.Name, err)
	}
	return record, nil
}

// Create adds a revision, which inherits the custom labels of base as it would
// in Helm. It returns ErrStale if the name is taken, by whomever.
func (s *Store) Create(ctx context.Context, encoded Encoded, base Entry, stamp Stamp, operation *Operation) (Entry, error) {
	revision := strconv.Itoa(encoded.record.Revision)
	entry := Entry{Revision: encoded.record.Revision, Stamp: &stamp, Operation: operation, meta: metav1.ObjectMeta{
		Name:   secretPrefix + s.name + ".v" + revision,
		Labels: merged(base.meta.Labels, map[string]string{labelName: s.name, labelOwner: ownerHelm, labelVersion: revision}),
	}}
	for _, name := range []string{labelModifiedAt, labelOfferedBy, labelFollowed} {
		delete(entry.meta.Labels, name)
	}
	created, err := s.bodies.put(ctx, entry.metaFor(encoded.record, labelCreatedAt), encoded.data)
	if apierrors.IsAlreadyExists(err) {
		return Entry{}, s.whyTaken(ctx, entry.meta.Name)
	}
	if err != nil {
		return Entry{}, fmt.Errorf("write the record of revision %s: %w", revision, err)
	}
	return parseEntry(created)
}

// whyTaken returns ErrStale if reading the history again can help.
func (s *Store) whyTaken(ctx context.Context, name string) error {
	holder, err := s.metadata.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the API server said that %s exists, and then that it does not", name)
	case err != nil:
		return err
	case ReleaseOf(holder) != s.name:
		return fault.Permanent(ReasonUnreadable, "%s/%s exists without the labels of a Helm record; restore its labels or delete it", holder.Namespace, name)
	}
	return ErrStale
}

// Save writes the stamp and operation of entry, and leaves the body alone.
func (s *Store) Save(ctx context.Context, entry Entry) (Entry, error) {
	labels, annotations := merged(entry.Stamp.labels(), map[string]string{labelModifiedAt: unixNow()}), map[string]string{}
	if entry.Operation != nil {
		labels, annotations[operationAnnotation] = merged(labels, entry.Operation.gist()), entry.Operation.annotation()
	}
	if entry.Offer.By != "" && entry.Offer.By != entry.Stamp.Owner.UID {
		labels[labelOfferedBy], annotations[inventoryAnnotation] = "", ""
	}
	return s.patch(ctx, entry, labels, annotations)
}

// patch changes the metadata of a revision that is still as it was read. An empty text removes a key.
func (s *Store) patch(ctx context.Context, entry Entry, labels, annotations map[string]string) (Entry, error) {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"uid": entry.UID, "resourceVersion": entry.ResourceVersion,
		"labels": changes(entry.meta.Labels, labels), "annotations": changes(entry.meta.Annotations, annotations),
	}})
	if err != nil {
		return Entry{}, err
	}
	// For a plain merge patch, the API server would turn the whole body into JSON and back.
	saved, err := s.metadata.Patch(ctx, entry.meta.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return Entry{}, staleOr(err, "save progress on", entry)
	}
	return parseEntry(saved.ObjectMeta)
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
func (s *Store) Rewrite(ctx context.Context, entry Entry, record *Record) (Entry, error) {
	data, err := encode(record, MaxRecordBytes)
	if err != nil {
		return Entry{}, err
	}
	updated, err := s.bodies.put(ctx, entry.metaFor(record, labelModifiedAt), data)
	if err != nil {
		return Entry{}, staleOr(err, "update", entry)
	}
	return parseEntry(updated)
}

// Delete removes a revision that is still as it was read.
func (s *Store) Delete(ctx context.Context, entry Entry) error {
	unchanged := &metav1.Preconditions{UID: &entry.UID, ResourceVersion: &entry.ResourceVersion}
	err := s.metadata.Delete(ctx, entry.meta.Name, metav1.DeleteOptions{Preconditions: unchanged})
	if err != nil && !apierrors.IsNotFound(err) {
		return staleOr(err, "delete", entry)
	}
	return nil
}

func (e Entry) metaFor(record *Record, timeLabel string) metav1.ObjectMeta {
	meta := e.meta
	meta.Labels = merged(meta.Labels, map[string]string{labelStatus: string(record.Info.Status), timeLabel: unixNow()})
	if e.Stamp != nil {
		meta.Labels = merged(meta.Labels, e.Stamp.labels())
	}
	if e.Operation != nil {
		meta.Labels = merged(meta.Labels, e.Operation.gist())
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

func unixNow() string { return strconv.FormatInt(time.Now().Unix(), 10) }

func staleOr(err error, verb string, entry Entry) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ErrStale
	}
	return fmt.Errorf("%s the record of revision %d: %w", verb, entry.Revision, err)
}
