package records

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"pawl.dev/pawl/internal/fault"
)

const (
	secretType   = "helm.sh/release.v1"
	dataKey      = "release"
	fieldManager = "pawl"
)

// ErrStale means that a record is no longer as it was read. The caller must read the history again.
var ErrStale = errors.New("the release's history changed")

// Store reads the records of one release. It never reads from a cache.
type Store struct {
	at       Location
	bodies   bodies
	metadata metadata.ResourceInterface
}

// NewStore returns the store of one release.
func NewStore(core corev1client.CoreV1Interface, meta metadata.Interface, at Location) *Store {
	store := &Store{at: at, bodies: secretBodies{core.Secrets(at.Namespace)}}
	store.metadata = meta.Resource(at.Driver.resource()).Namespace(at.Namespace)
	if at.Driver == ConfigMaps {
		store.bodies = configMapBodies{core.ConfigMaps(at.Namespace)}
	}
	return store
}

// History lists the revisions without their bodies.
func (s *Store) History(ctx context.Context) (History, error) {
	selector := labels.Set{labelOwner: ownerHelm, labelName: s.at.Name}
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
		return nil, fault.Permanent(ReasonUnreadable,
			"cannot use the Helm record %s/%s: %w; restore it from a backup or delete it", meta.Namespace, meta.Name, err)
	}
	return record, nil
}

func staleOr(err error, verb string, entry Entry) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return ErrStale
	}
	return fmt.Errorf("%s the record of revision %d: %w", verb, entry.Revision, err)
}
