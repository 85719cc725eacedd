// Package records reads and writes Helm's release records. Every write is a
// compare-and-swap, which makes the records the lock and the journal of an operation.
package records

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/redact"
)

// Status is the state of a revision, in Helm's words.
type Status = common.Status

// The statuses that Helm gives a revision.
const (
	Deployed        = common.StatusDeployed
	Failed          = common.StatusFailed
	Superseded      = common.StatusSuperseded
	Uninstalling    = common.StatusUninstalling
	Uninstalled     = common.StatusUninstalled
	PendingInstall  = common.StatusPendingInstall
	PendingUpgrade  = common.StatusPendingUpgrade
	PendingRollback = common.StatusPendingRollback
)

const (
	// MaxRecordBytes is the most that a Secret holds.
	MaxRecordBytes = 1 << 20
	// recordHeadroom is kept free in a new record for its final description and hook times.
	recordHeadroom = 8 << 10
	// maxDecodedBytes stops a record that is a decompression bomb.
	maxDecodedBytes = 128 << 20
	// usualRatio is more than charts and manifests are compressed by.
	usualRatio = 16
)

// ErrTooLarge means that a record does not fit in a Secret.
var ErrTooLarge = errors.New("the release record is larger than the 1 MiB that a Secret holds")

// Record is the body of one revision, in Helm's format. The chart and the
// values stay encoded, since operations only carry them along.
type Record struct {
	Name        string            `json:"name,omitempty"`
	Info        releasev1.Info    `json:"info"`
	Chart       json.RawMessage   `json:"chart,omitempty"`
	Config      json.RawMessage   `json:"config,omitempty"`
	Manifest    string            `json:"manifest,omitempty"`
	Hooks       []*releasev1.Hook `json:"hooks,omitempty"`
	Revision    int               `json:"version,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	ApplyMethod string            `json:"apply_method,omitempty"`
	// Secrets repeats the texts in this record that came from a Secret, which may since have changed. Helm ignores it.
	Secrets []string `json:"pawl_secrets,omitempty"`
	// Trace says what in this record depends on a secret. It is nil if Helm or an early Pawl wrote the record.
	Trace *redact.Trace `json:"pawl_trace,omitempty"`
}

// Chart identifies the chart of a revision.
type Chart struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
	// Digest is that of the archive. Only revisions that Pawl made or adopted have one.
	Digest string `json:"digest,omitempty"`
	// Commit is the newest Git commit that is known to give this chart.
	Commit string `json:"commit,omitempty"`
}

// ChartMetadata identifies the stored chart, or returns the zero Chart if there is none.
func (r *Record) ChartMetadata() Chart {
	var stored struct {
		Metadata Chart `json:"metadata"`
	}
	if json.Unmarshal(r.Chart, &stored) != nil {
		return Chart{}
	}
	return stored.Metadata
}

// Values decodes the values that the user supplied.
func (r *Record) Values() map[string]any {
	values := map[string]any{}
	if json.Unmarshal(r.Config, &values) != nil || values == nil {
		return map[string]any{}
	}
	return values
}

// Encoded is a record that is known to fit in a Secret.
type Encoded struct {
	record *Record
	data   []byte
}

// Encode prepares a new record for Writer.Create, or returns ErrTooLarge.
func Encode(record *Record) (Encoded, error) {
	data, err := encode(record, MaxRecordBytes-recordHeadroom)
	return Encoded{record: record, data: data}, err
}

// fastLevel makes a large record a quarter smaller than the fastest does, for 3 ms. Each save of progress stores the whole record.
const fastLevel = 5

// A compressor is larger than most records, so a few are shared.
var fastCompressors = func() chan *gzip.Writer {
	idle := make(chan *gzip.Writer, 2)
	for range cap(idle) {
		writer, _ := gzip.NewWriterLevel(nil, fastLevel)
		idle <- writer
	}
	return idle
}()

// encode compresses hard only when it must, because that takes several times as long.
func encode(record *Record, limit int) ([]byte, error) {
	plain, err := record.inParts()
	if err != nil {
		return nil, err
	}
	data, err := packFast(plain...)
	if err != nil || len(data) <= limit {
		return data, err
	}
	best, _ := gzip.NewWriterLevel(nil, gzip.BestCompression)
	if data, err = pack(best, plain...); err == nil && len(data) > limit {
		return nil, fmt.Errorf("%w (it needs %d KiB)", ErrTooLarge, (len(data)+MaxRecordBytes-limit)>>10)
	}
	return data, err
}

// inParts returns the record's JSON. The chart is most of it, and is JSON already, so it is neither checked again nor copied.
func (r *Record) inParts() ([][]byte, error) {
	rest := *r
	rest.Chart = nil
	text, err := json.Marshal(&rest)
	if err != nil || len(r.Chart) == 0 {
		return [][]byte{text}, err
	}
	return [][]byte{bytes.TrimSuffix(text, []byte("}")), []byte(`,"chart":`), r.Chart, []byte("}")}, nil
}

func packFast(plain ...[]byte) ([]byte, error) {
	fast := <-fastCompressors
	defer func() { fastCompressors <- fast }()
	return pack(fast, plain...)
}

func pack(compressor *gzip.Writer, plain ...[]byte) ([]byte, error) {
	var compressed bytes.Buffer
	compressor.Reset(&compressed)
	defer compressor.Reset(nil) // Or a shared one would hold on to the last record.
	for _, part := range plain {
		if _, err := compressor.Write(part); err != nil {
			return nil, err
		}
	}
	if err := compressor.Close(); err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, compressed.Bytes()), nil
}

// unpack undoes pack, and also takes data that is not compressed.
func unpack(data []byte, limit int) ([]byte, error) {
	plain, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, errors.New("it is not base64")
	}
	if !bytes.HasPrefix(plain, []byte{0x1f, 0x8b}) {
		return plain, nil
	}
	var unpacked bytes.Buffer
	reader, err := gzip.NewReader(bytes.NewReader(plain))
	if err == nil {
		// The stream ends with its length, which is believed only as far as is usual.
		stated := binary.LittleEndian.Uint32(plain[len(plain)-4:])
		unpacked.Grow(int(min(stated, uint32(usualRatio*len(plain)))) + bytes.MinRead)
		_, err = unpacked.ReadFrom(io.LimitReader(reader, int64(limit)+1))
	}
	if err != nil {
		return nil, errors.New("its compressed data is damaged")
	}
	if unpacked.Len() > limit {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", limit>>20)
	}
	return unpacked.Bytes(), nil
}

// decode never quotes the record in its errors, since it holds Secrets.
func decode(data []byte) (*Record, error) {
	plain, err := unpack(data, maxDecodedBytes)
	if err != nil {
		return nil, err
	}
	record := &Record{}
	if json.Unmarshal(plain, record) != nil {
		return nil, errors.New("it is not a Helm release in JSON")
	}
	for _, hook := range record.Hooks {
		if hook == nil {
			return nil, errors.New("one of its hooks is null")
		}
	}
	return record, nil
}
