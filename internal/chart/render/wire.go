package render

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"pawl.dev/pawl/internal/fault"
)

// Parent and child take turns. The parent sends a job, the child sends
// messages, and the parent answers each until one carries an outcome.

// job asks for the chart's info, unless one of Request, Kustomize and YAML is set.
type job struct {
	Digest  string
	Request *Request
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

func writeFrame(w io.Writer, payload []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint64(nil, uint64(len(payload)))); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

// readFrame refuses a frame above limit before it allocates anything.
func readFrame(r io.Reader, limit int64) ([]byte, error) {
	var header [8]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint64(header[:])
	if size > uint64(limit) {
		return nil, errFrameTooLarge
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(r, payload)
	return payload, err
}

func send[T message | lookupAnswer | fileAnswer](w io.Writer, value T) error {
	payload, err := encoding.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, payload)
}
