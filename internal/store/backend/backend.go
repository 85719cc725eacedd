// Package backend is what pawl-store asks of a database: a chain of commits,
// and the changes that they made. It knows nothing of etcd's semantics.
package backend

import (
	"context"
	"slices"
	"time"
)

// SchemaVersion is the version of the tables that this build reads and writes.
const SchemaVersion = 1

// Backend is a database. Its methods are safe for concurrent use.
// Those that read an unknown amount pass their rows through Heard.
type Backend interface {
	// Prepare makes the database ready to serve, creating an empty store if it holds none.
	Prepare(ctx context.Context) error
	// CheckKine gives ErrKineData if a table of kine's in the same database has rows that the store lacks.
	CheckKine(ctx context.Context) error
	// Seed replaces the whole store in one transaction with what fill adds and
	// returns. Without overwrite it gives ErrInUse if the store has had any
	// commit since it was created or last seeded.
	Seed(ctx context.Context, overwrite bool, fill func(add func(Record) error) (Origin, error)) error
	// Snapshot visits the head and then each live key, newest first, all as of one moment.
	Snapshot(ctx context.Context, visitor Visitor) error

	// Pull returns what was committed after the given commit, as of one moment.
	// Values come while their total is within valueBytes, and the rest are Omitted.
	Pull(ctx context.Context, after Mark, valueBytes int) (Tail, error)
	// Append stores commit if its parent is still the head, and gives ErrStale if not.
	// An error that is not ErrInDoubt means that nothing was stored.
	Append(ctx context.Context, commit *Commit) error
	// AppendLocked shuts out other writers, pulls at most LockedRows, and stores the
	// commit that decide returns, if any. Its errors are those of Append and of decide.
	// If nothing could be stored for want of space, it may make room and call decide again.
	AppendLocked(ctx context.Context, turn Turn, decide func(Tail) (*Commit, error)) error

	// History returns the changes to keys in revisions first to last, in order,
	// with Prev filled in and no values. It is whole only if first is not below the floor afterwards.
	History(ctx context.Context, keys KeyRange, first, last int64) ([]Change, error)
	// Values visits, in any order, at least those of refs that are still stored.
	// The key is valid only during the call.
	Values(ctx context.Context, refs []Ref, visit func(ref Ref, key, value []byte)) error
	// Sweep deletes some of what no read at or above floor needs, on behalf of at
	// most limit changes, and reports whether there is more to do.
	Sweep(ctx context.Context, floor int64, limit int) (more bool, err error)
	// Tidy takes one short step towards giving unused space back, and reports whether there is more to do.
	Tidy(ctx context.Context) (more bool, err error)
	// Probe gives ErrReadOnly if the database takes no writes. If bytes is positive,
	// it gives ErrNoSpace if a value of that size would not fit. It stores nothing.
	Probe(ctx context.Context, bytes int) error
	// Size returns the bytes that the store takes on disk.
	Size(ctx context.Context) (int64, error)

	// Peers signals that another process may have committed. Signals can be
	// lost. It is nil if no other process can write.
	Peers() <-chan struct{}
	Close() error
}

// Turn says what to exchange under the writers' lock. That must be little, since the link may be slow.
type Turn struct {
	// After and ValueBytes are as for Pull.
	After      Mark
	ValueBytes int
	// Values may be among the commit's, and are large enough to be sent before the lock is taken. None is empty.
	Values [][]byte
}

// Index returns the place in Values of that very slice, or -1.
func (t Turn) Index(value []byte) int {
	return slices.IndexFunc(t.Values, func(sent []byte) bool { return len(sent) == len(value) && &sent[0] == &value[0] })
}

// Origin is the state that a seeded store starts from.
type Origin struct {
	// Revision becomes the head and the floor. It must be above that of every
	// record, since a watch may start at the floor and there is no history.
	Revision int64
	Leases   []Lease
	// Verify, if set, is given a snapshot of the new store before the commit, which an error calls off.
	Verify func(snapshot func(Visitor) error) error
}

// Visitor receives a snapshot.
type Visitor struct {
	// Values says whether records carry their values.
	Values bool
	Head   func(head Mark, leases []Lease) error
	Record func(Record) error
}

// Tail is the end of the commit log.
type Tail struct {
	// Head is the newest commit.
	Head Mark
	// Follows is set if the commit that was asked about is in the log.
	Follows bool
	// Commits come next after it. They may stop short of Head.
	Commits []*Commit
	// Forked is set if the database has been promoted or restored since Head
	// was written, and so may have lost later commits.
	Forked bool
	// Now is the database's clock, which all processes share.
	Now time.Time
}
