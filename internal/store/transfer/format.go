package transfer

import (
	"encoding/binary"
	"errors"
	"fmt"

	"pawl.dev/pawl/internal/store/backend"
)

// FormatVersion is the version of the backups that this build writes. docs/guides/move-from-kine.md describes the format.
const FormatVersion = 1

const (
	magic = "pawl-store backup\n"

	tagLease  = 'L'
	tagRecord = 'K'
	tagEnd    = 'E'

	// maxRecordBytes bounds a key with its value. It is over a hundred times what etcd accepts.
	maxRecordBytes = 256 << 20
	// maxRevision leaves room to go on counting.
	maxRevision = 1 << 62
	// maxTTL is etcd's limit, in seconds. It fits in a time.Duration.
	maxTTL = 9_000_000_000
)

// Reasons to refuse a backup.
var (
	ErrNotBackup = errors.New("it is not a pawl-store backup")
	ErrNewer     = errors.New("its format is newer than this pawl-store")
	ErrTruncated = errors.New("it ends too soon")
	ErrCorrupt   = errors.New("it is damaged")
)

// The fixed parts of a backup. All numbers are big-endian.
type (
	fileHeader struct {
		Revision int64
		// Made is in milliseconds since 1970.
		Made int64
	}
	leaseEntry   struct{ ID, TTL int64 }
	recordHeader struct {
		Revision, CreateRevision, Version, Lease int64
		KeyBytes, ValueBytes                     uint32
	}
	fileTrailer struct{ Leases, Keys int64 }
)

type fixedPart interface {
	uint32 | fileHeader | leaseEntry | recordHeader | fileTrailer
}

func encode[T fixedPart](part T) []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, part) // It fails only for types of no fixed size.
	return encoded
}

func headerOf(r backend.Record) recordHeader {
	return recordHeader{r.Revision, r.CreateRevision, r.Version, r.Lease, uint32(len(r.Key)), uint32(len(r.Value))}
}

// rules are what a backup's contents must satisfy.
// The writer applies them too, so that no backup is made that cannot be restored.
type rules struct {
	head   int64
	leases map[int64]bool
}

func newRules(head int64) (rules, error) {
	if head < 1 || head > maxRevision {
		return rules{}, fmt.Errorf("the revision %d is out of range", head)
	}
	return rules{head: head, leases: map[int64]bool{}}, nil
}

func (r rules) admitLease(lease leaseEntry) error {
	switch {
	case lease.ID == 0 || lease.TTL < 0 || lease.TTL > maxTTL:
		return fmt.Errorf("the lease %d of %d seconds is not valid", lease.ID, lease.TTL)
	case r.leases[lease.ID]:
		return fmt.Errorf("the lease %d comes twice", lease.ID)
	}
	r.leases[lease.ID] = true
	return nil
}

func (r rules) admitRecord(h recordHeader) error {
	switch {
	case h.KeyBytes == 0 || int64(h.KeyBytes)+int64(h.ValueBytes) > maxRecordBytes:
		return fmt.Errorf("a key of %d bytes with a value of %d is out of range", h.KeyBytes, h.ValueBytes)
	case min(h.Revision, h.CreateRevision, h.Version) < 1 || max(h.Revision, h.CreateRevision) > r.head:
		return fmt.Errorf("a key has revisions %d and %d and version %d, at a head of %d",
			h.CreateRevision, h.Revision, h.Version, r.head)
	case h.Lease != 0 && !r.leases[h.Lease]:
		return fmt.Errorf("a key has the unknown lease %d", h.Lease)
	}
	return nil
}
