package render

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"pawl.dev/pawl/internal/fault"
)

// Parent and child take turns. The parent sends a job, the child sends
// messages, and the parent answers each until one carries an outcome.

// job asks for the chart's info, unless one of Request, CRDs, Kustomize and YAML is set.
type job struct {
	Digest  string
	Request *Request
	// CRDs are the files to read.
	CRDs []CRDFile
	// Kustomize is the folder to build.
	Kustomize                string
	YAML                     *PlainYAML
	MemoryBytes, OutputBytes int64
	// Partial and Version are the Archive's.
	Partial bool
	Version string
}

// message comes from the child. One of its fields is set.
type message struct {
	// NeedArchive is answered with the archive's bytes.
	NeedArchive bool
	// Lookup is answered with a lookupAnswer.
	Lookup *lookupQuery
	// Schema is an address, and is answered with a lookupAnswer that holds its text.
	Schema string
	// File is a path, and is answered with a fileAnswer.
	File    string
	Outcome *outcome
}

// fileAnswer is zero if there is no such file.
type fileAnswer struct {
	// RealPath has every link followed.
	RealPath string
	IsFolder bool
	Data     []byte
	Refusal  *failure
}

type lookupQuery struct {
	APIVersion, Kind, Namespace, Name string
}

type lookupAnswer struct {
	Object cbor.RawMessage
	// Failed ends the render. The error itself stays in the parent.
	Failed bool
}

// outcome ends a job.
type outcome struct {
	Info    ChartInfo
	Result  *Result
	Files   []File
	Values  map[string]any
	Failure *failure
	// CPU is the processor time that the child has used since it started.
	CPU time.Duration
}

// failure is a permanent fault in transit.
type failure struct {
	Reason  fault.Reason
	Message string
}

// CBOR keeps apart what JSON and gob confuse: 1 and 1.0, an empty list and
// nil. Keys are sorted so that equal requests have equal digests.
var (
	encoding = must(cbor.EncOptions{Sort: cbor.SortBytewiseLexical}.EncMode())
	decoding = must(cbor.DecOptions{
		DefaultMapType:   reflect.TypeFor[map[string]any](),
		IntDec:           cbor.IntDecConvertSignedOrFail,
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxNestedLevels:  math.MaxUint16,
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var errFrameTooLarge = errors.New("frame too large")

func writeSize(w io.Writer, size int) error {
	_, err := w.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	return err
}

func writeFrame(w io.Writer, payload []byte) error {
	if err := writeSize(w, len(payload)); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

// readSize refuses a frame above limit, before anything is allocated for it.
func readSize(r io.Reader, limit int64) (int, error) {
	var header [8]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint64(header[:])
	if size > uint64(limit) {
		return 0, errFrameTooLarge
	}
	return int(size), nil
}

func readFrame(r io.Reader, limit int64) ([]byte, error) {
	size, err := readSize(r, limit)
	if err != nil {
		return nil, err
	}
	payload := make([]byte, size)
	_, err = io.ReadFull(r, payload)
	return payload, err
}

// bulk returns the fields that follow an outcome as frames of their own, and last the
// manifest, which may be nil. Within the message, each side would hold them several times.
func (o *outcome) bulk() (fields []*[]byte, manifest *string) {
	for i := range o.Files {
		fields = append(fields, &o.Files[i].Data)
	}
	if o.Result == nil {
		return fields, nil
	}
	return append(fields, (*[]byte)(&o.Result.StoredChart)), &o.Result.Manifest
}

// sendOutcome empties the bulk of done.
func sendOutcome(w io.Writer, done *outcome) error {
	fields, manifest := done.bulk()
	payloads, text := make([][]byte, len(fields)), ""
	for i, field := range fields {
		payloads[i], *field = *field, nil
	}
	if manifest != nil {
		text, *manifest = *manifest, ""
	}
	buffered := bufio.NewWriter(w)
	if err := send(buffered, message{Outcome: done}); err != nil {
		return err
	}
	// Flush reports the errors of these.
	for _, payload := range payloads {
		_ = writeFrame(buffered, payload)
	}
	if manifest != nil {
		_ = writeSize(buffered, len(text))
		_, _ = buffered.WriteString(text)
	}
	return buffered.Flush()
}

// readBulk completes an outcome, from at most limit bytes.
func (o *outcome) readBulk(r io.Reader, limit int64) (err error) {
	fields, manifest := o.bulk()
	for _, field := range fields {
		if *field, err = readFrame(r, limit); err != nil {
			return err
		}
		limit -= int64(len(*field))
	}
	if manifest == nil {
		return nil
	}
	size, err := readSize(r, limit)
	if err != nil {
		return err
	}
	var text strings.Builder
	text.Grow(size)
	_, err = io.CopyN(&text, r, int64(size))
	*manifest = text.String()
	return err
}

func send[T message | lookupAnswer | fileAnswer](w io.Writer, value T) error {
	payload, err := encoding.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, payload)
}
