package transfer

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/store/backend"
)

// readStep is the most that is allocated on the word of a length alone.
const readStep = 2 << 20

// decoder reads a backup, plain or compressed.
type decoder struct {
	in     *bufio.Reader
	hash   hash.Hash
	offset int64

	header fileHeader
	rules  rules
	leases []leaseEntry
	// seen holds a hash of each key, which takes less room than the key.
	seen map[[16]byte]struct{}
}

// newDecoder reads the header.
func newDecoder(in io.Reader) (*decoder, error) {
	d := &decoder{hash: sha256.New(), seen: map[[16]byte]struct{}{}}
	var err error
	if d.in, err = unpacked(in); err != nil {
		return nil, d.explain(err)
	}
	start, err := d.read(len(magic))
	if !strings.HasPrefix(magic, string(start)) {
		return nil, fmt.Errorf("%w; unpack it if anything but gzip compressed it, "+
			"or use import for a database of kine's", ErrNotBackup)
	}
	if err != nil {
		return nil, err
	}
	switch version, err := decode[uint32](d); {
	case err != nil:
		return nil, err
	case version > FormatVersion:
		return nil, fmt.Errorf("%w: it has version %d and this build knows version %d; upgrade pawl-store",
			ErrNewer, version, FormatVersion)
	case version == 0:
		return nil, d.corrupt(errors.New("it has version 0"))
	}
	if d.header, err = decode[fileHeader](d); err != nil {
		return nil, err
	}
	d.rules, err = newRules(d.header.Revision)
	return d, d.corrupt(err)
}

// records reads the rest. What it visits can be trusted only once it has returned nil.
func (d *decoder) records(visit func(backend.Record) error) error {
	for {
		tag, err := d.read(1)
		if err != nil {
			return err
		}
		switch tag[0] {
		case tagLease:
			err = d.lease()
		case tagRecord:
			err = d.record(visit)
		case tagEnd:
			return d.end()
		default:
			err = d.corrupt(fmt.Errorf("no entry starts with %#02x", tag[0]))
		}
		if err != nil {
			return err
		}
	}
}

func (d *decoder) lease() error {
	lease, err := decode[leaseEntry](d)
	if err != nil {
		return err
	}
	d.leases = append(d.leases, lease)
	return d.corrupt(d.rules.admitLease(lease))
}

func (d *decoder) record(visit func(backend.Record) error) error {
	header, err := decode[recordHeader](d)
	if err != nil {
		return err
	}
	if err := d.rules.admitRecord(header); err != nil {
		return d.corrupt(err)
	}
	body, err := d.read(int(header.KeyBytes + header.ValueBytes))
	if err != nil {
		return err
	}
	key, value := body[:header.KeyBytes], body[header.KeyBytes:]
	digest := sha256.Sum256(key)
	if _, twice := d.seen[[16]byte(digest[:])]; twice {
		return d.corrupt(errors.New("a key comes twice"))
	}
	d.seen[[16]byte(digest[:])] = struct{}{}
	return visit(backend.Record{Value: value, Entry: backend.Entry{
		Key: string(key), Ref: backend.Ref{Revision: header.Revision},
		CreateRevision: header.CreateRevision, Version: header.Version, Lease: header.Lease,
	}})
}

func (d *decoder) end() error {
	declared, err := decode[fileTrailer](d)
	if err != nil {
		return err
	}
	computed := d.hash.Sum(nil)
	switch stored, err := d.read(len(computed)); {
	case err != nil:
		return err
	case !bytes.Equal(stored, computed):
		return d.corrupt(errors.New("the checksum is wrong"))
	case declared != fileTrailer{int64(len(d.leases)), int64(len(d.seen))}:
		return d.corrupt(fmt.Errorf("it declares %d keys and %d leases, and holds %d and %d",
			declared.Keys, declared.Leases, len(d.seen), len(d.leases)))
	}
	switch _, err := d.in.ReadByte(); {
	case err == nil:
		return d.corrupt(errors.New("more follows its end"))
	case !errors.Is(err, io.EOF):
		return d.explain(err)
	}
	return nil
}

// read returns the next size bytes, or an error and those that there were.
func (d *decoder) read(size int) (data []byte, err error) {
	for len(data) < size && err == nil {
		step := min(size-len(data), readStep)
		data = slices.Grow(data, step)
		var got int
		got, err = io.ReadFull(d.in, data[len(data):len(data)+step])
		data = data[:len(data)+got]
	}
	d.hash.Write(data)
	d.offset += int64(len(data))
	return data, d.explain(err)
}

// explain tells a fault of the backup from a failure to read it.
func (d *decoder) explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w, after %d bytes; copy it again, or use another backup", ErrTruncated, d.offset)
	case isBadCompression(err):
		return d.corrupt(err)
	}
	return err
}

func decode[T fixedPart](d *decoder) (part T, err error) {
	data, err := d.read(binary.Size(part))
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &part)
	}
	return part, err
}

// corrupt reports a problem with what has been read, or nil if there is none.
func (d *decoder) corrupt(problem error) error {
	if problem == nil {
		return nil
	}
	return fmt.Errorf("%w before byte %d: %w; copy it again, or use another backup", ErrCorrupt, d.offset, problem)
}
