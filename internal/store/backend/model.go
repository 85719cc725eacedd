package backend

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Ref locates a change: its revision, and its place among the changes of that revision.
type Ref struct {
	Revision int64
	Ordinal  int32
}

// Compare orders refs as their changes happened.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Revision, other.Revision), cmp.Compare(r.Ordinal, other.Ordinal))
}

// Entry is all that is known of one state of a key, except its value. It never changes once shared.
type Entry struct {
	// Key holds arbitrary bytes.
	Key string
	Ref
	CreateRevision int64
	// Version counts the puts since the key was created. It is 0 for a deletion.
	Version int64
	Lease   int64
}

// Deleted reports whether the entry marks the key's deletion.
func (e *Entry) Deleted() bool { return e.Version == 0 }

// Record is an entry with its value.
type Record struct {
	Entry
	Value []byte
}

// Change is a put or a deletion.
type Change struct {
	*Entry
	Value []byte
	// Omitted is set for a put whose value was left in the database.
	Omitted bool
	// Prev is the state that it replaced, or nil if it created the key. Pull leaves it out.
	Prev *Entry
}

// PrevRef locates the change that this one replaced. It is zero for a creation.
func (c Change) PrevRef() Ref {
	if c.Prev == nil {
		return Ref{}
	}
	return c.Prev.Ref
}

// Lease deletes its keys at a deadline, by the database's clock.
type Lease struct {
	ID int64 `json:"id"`
	// TTL is the seconds that it was granted for.
	TTL      int64     `json:"ttl"`
	Deadline time.Time `json:"deadline"`
}

// Mark identifies a commit, and gives the store's bounds after it.
type Mark struct {
	// Seq numbers commits from 1 without gaps.
	Seq int64
	// Token is random. It tells this commit from another attempt at the same Seq.
	Token int64
	// Revision is the newest revision, and Floor the oldest that can be read.
	Revision, Floor int64
}

// Next returns the mark of a new commit that follows m and changes nothing yet.
func (m Mark) Next() Mark {
	m.Seq++
	m.Token = rand.Int64()
	return m
}

// Commit is what one database transaction adds. It may span many revisions, or none.
type Commit struct {
	Mark
	// Parent is the token of the commit before.
	Parent  int64
	Changes []Change
	Leases  LeaseChanges
}

// KeyRange is the keys from Start up to, and without, End. An empty End has no bound.
type KeyRange struct{ Start, End string }

// SingleKey returns the range that holds only key.
func SingleKey(key string) KeyRange { return KeyRange{Start: key, End: key + "\x00"} }

// Contains reports whether key is in the range.
func (r KeyRange) Contains(key string) bool {
	return key >= r.Start && (r.End == "" || key < r.End)
}

// Covers reports whether all of other is in the range.
func (r KeyRange) Covers(other KeyRange) bool {
	return other.Start >= r.Start && (r.End == "" || (other.End != "" && other.End <= r.End))
}

// revisionLeap is more revisions than a database can be expected to lose.
const revisionLeap = 1_000_000_000

// LeapFrom returns the revision at which a store goes on after it has lost an
// unknown number of those above known. That is the time in microseconds, which
// outruns any store and differs between two restores of one backup. A fixed
// step does not differ, so it serves only when the clock is behind.
func LeapFrom(known int64, now time.Time) int64 {
	if clock := now.UnixMicro(); clock > max(known, revisionLeap) {
		return clock
	}
	return known + revisionLeap
}
