package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/store/backend"
)

func drawContents(t *rapid.T) contents {
	drawn := contents{Revision: rapid.Int64Range(1, maxRevision).Draw(t, "head")}
	ids := rapid.SliceOfNDistinct(rapid.Int64().Filter(func(id int64) bool { return id != 0 }), 0, 3, rapid.ID).Draw(t, "leases")
	for _, id := range ids {
		drawn.Leases = append(drawn.Leases, backend.Lease{ID: id, TTL: rapid.Int64Range(0, maxTTL).Draw(t, "ttl")})
	}
	keys := rapid.SliceOfNDistinct(rapid.SliceOfN(rapid.Byte(), 1, 20), 0, 8, func(key []byte) string { return string(key) })
	for _, key := range keys.Draw(t, "keys") {
		revision := rapid.Int64Range(1, drawn.Revision).Draw(t, "revision")
		drawn.Records = append(drawn.Records, record(string(key), string(rapid.SliceOf(rapid.Byte()).Draw(t, "value")),
			rapid.Int64Range(1, revision).Draw(t, "create"), revision, rapid.Int64Min(1).Draw(t, "version"),
			rapid.SampledFrom(append(ids, 0)).Draw(t, "lease")))
	}
	return drawn
}

func encoded(t failer, from contents) []byte {
	t.Helper()
	var file bytes.Buffer
	encoder := newEncoder(&file)
	must(t, encoder.begin(from.Revision, from.Leases, time.Unix(1_800_000_000, 0)))
	for _, record := range from.Records {
		must(t, encoder.record(record))
	}
	must(t, encoder.end())
	return file.Bytes()
}

func decoded(file []byte) (found contents, err error) {
	decoder, err := newDecoder(iotest.HalfReader(bytes.NewReader(file)))
	if err != nil {
		return found, err
	}
	err = decoder.records(func(record backend.Record) error {
		found.Records = append(found.Records, record)
		return nil
	})
	found.Revision = decoder.header.Revision
	for _, lease := range decoder.leases {
		found.Leases = append(found.Leases, backend.Lease{ID: lease.ID, TTL: lease.TTL})
	}
	return found, err
}

func TestBackupsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawContents(t)
		got, err := decoded(encoded(t, want))
		must(t, err)
		wantContents(t, got, want)
	})
}

func TestALargeValueRoundTrips(t *testing.T) {
	value := bytes.Repeat([]byte("0123456"), readStep)
	got, err := decoded(encoded(t, contents{Revision: 2, Records: []backend.Record{record("k", string(value), 2, 2, 1, 0)}}))
	must(t, err)
	if !bytes.Equal(got.Records[0].Value, value) {
		t.Error("the value has changed")
	}
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		file := encoded(t, drawContents(t))
		_, err := decoded(file[:rapid.IntRange(0, len(file)-1).Draw(t, "length")])
		wantError(t, err, ErrTruncated, "another backup")
	})
}

func TestEveryCorruptionIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		file := encoded(t, drawContents(t))
		from := rapid.IntRange(0, len(file)).Draw(t, "from")
		to := rapid.IntRange(from, min(from+9, len(file))).Draw(t, "to")
		changed := slices.Concat(file[:from], rapid.SliceOfN(rapid.Byte(), 0, 9).Draw(t, "with"), file[to:])
		if bytes.Equal(changed, file) {
			t.Skip()
		}
		wantRefusal(t, changed)
	})
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	file := encoded(t, sample())
	for bit := range 8 * len(file) {
		file[bit/8] ^= 1 << (bit % 8)
		wantRefusal(t, file)
		file[bit/8] ^= 1 << (bit % 8)
	}
}

func wantRefusal(t failer, file []byte) {
	t.Helper()
	_, err := decoded(file)
	kinds := []error{ErrNotBackup, ErrNewer, ErrTruncated, ErrCorrupt}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("reading %x gave %v", file, err)
	}
}

// sealed returns a backup at revision 9 with a true checksum, whatever its entries are.
func sealed(counts fileTrailer, entries ...[]byte) []byte {
	file := slices.Concat([]byte(magic), encode(uint32(1)), encode(fileHeader{Revision: 9}),
		slices.Concat(entries...), []byte{tagEnd}, encode(counts))
	sum := sha256.Sum256(file)
	return append(file, sum[:]...)
}

func TestRefusalsNameTheCause(t *testing.T) {
	key := func(header recordHeader) []byte { return slices.Concat([]byte{tagRecord}, encode(header), []byte("k")) }
	lease := func(id, ttl int64) []byte { return append([]byte{tagLease}, encode(leaseEntry{id, ttl})...) }
	good, one := key(recordHeader{2, 2, 1, 0, 1, 0}), fileTrailer{Keys: 1}
	_, err := decoded(sealed(one, good))
	must(t, err)
	for _, test := range []struct {
		file []byte
		kind error
		text string
	}{
		{nil, ErrTruncated, "after 0 bytes"},
		{[]byte("SQLite format 3\x00 and so on"), ErrNotBackup, "use import"},
		{[]byte("\xfd7zXZ\x00"), ErrNotBackup, "unpack"},
		{[]byte("\x1f\x8b"), ErrTruncated, "another backup"},
		{append([]byte(magic), 0, 0, 0, 2), ErrNewer, "upgrade pawl-store"},
		{append(sealed(one, good), '\n'), ErrCorrupt, "more follows"},
		{sealed(fileTrailer{Keys: 2}, good), ErrCorrupt, "declares 2 keys"},
		{sealed(fileTrailer{Keys: 2}, good, good), ErrCorrupt, "a key comes twice"},
		{sealed(one, key(recordHeader{10, 2, 1, 0, 1, 0})), ErrCorrupt, "at a head of 9"},
		{sealed(one, key(recordHeader{2, 2, 0, 0, 1, 0})), ErrCorrupt, "version 0"},
		{sealed(one, key(recordHeader{2, 2, 1, 5, 1, 0})), ErrCorrupt, "unknown lease 5"},
		{sealed(one, key(recordHeader{2, 2, 1, 0, 1, 1<<32 - 1})), ErrCorrupt, "out of range"},
		{sealed(fileTrailer{Leases: 2}, lease(5, 1), lease(5, 1)), ErrCorrupt, "lease 5 comes twice"},
		{sealed(fileTrailer{Leases: 1}, lease(5, maxTTL+1)), ErrCorrupt, "not valid"},
	} {
		_, err := decoded(test.file)
		wantError(t, err, test.kind, test.text)
	}
}

func TestALengthAloneAllocatesLittle(t *testing.T) {
	file := sealed(fileTrailer{}, []byte{tagRecord}, encode(recordHeader{2, 2, 1, 0, 1, maxRecordBytes - 1}))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := decoded(file)
	runtime.ReadMemStats(&after)
	wantError(t, err, ErrTruncated, "")
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > maxRecordBytes/8 {
		t.Errorf("reading %d bytes allocated %d", len(file), allocated)
	}
}
