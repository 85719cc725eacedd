package postgres

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

func encodeArray(t *testing.T, types *pgtype.Map, format int16, values [][]byte) []byte {
	t.Helper()
	encoded, err := types.Encode(pgtype.ByteaArrayOID, format, values, []byte("earlier parameters"))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestPresizingChangesNoByte(t *testing.T) {
	plain, presized := pgtype.NewMap(), pgtype.NewMap()
	presizeArrays(presized)
	for _, values := range [][][]byte{nil, {}, {{}}, {nil, []byte(`a,"\`), {}, bytes.Repeat([]byte{0, 255}, 5000)}} {
		for _, format := range []int16{pgtype.BinaryFormatCode, pgtype.TextFormatCode} {
			if got, want := encodeArray(t, presized, format, values), encodeArray(t, plain, format, values); !bytes.Equal(got, want) {
				t.Errorf("%.20q in format %d became %.80q, not %.80q", values, format, got, want)
			}
		}
	}
}

func TestABatchsValuesAreAllocatedOnce(t *testing.T) {
	types := pgtype.NewMap()
	presizeArrays(types)
	values := slices.Repeat([][]byte{make([]byte, 8<<10)}, 128)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	size := uint64(len(encodeArray(t, types, pgtype.BinaryFormatCode, values)))
	runtime.ReadMemStats(&after)
	// The race detector's build allocates a grown slice twice.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size*5/2 {
		t.Errorf("%d bytes took %d", size, allocated)
	}
}
