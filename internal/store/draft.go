package store

import (
	"slices"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// draft is a commit being decided. It does no I/O, and may be thrown away.
type draft struct {
	*state
	base    *state
	now     time.Time
	changes []backend.Change
	// revisionOpen is set while further changes join the newest revision.
	revisionOpen  bool
	leasesTouched []int64
	// full is set if puts are to be refused, and forced if a commit is wanted although nothing changes.
	full, forced bool
}

func newDraft(base *state, now time.Time) *draft {
	d := &draft{state: base.clone(), base: base, now: now}
	d.Mark = base.Next()
	return d
}

// endRevision makes the next change start a revision of its own.
func (d *draft) endRevision() { d.revisionOpen = false }

func (d *draft) nextRef() backend.Ref {
	if d.revisionOpen {
		return backend.Ref{Revision: d.Revision, Ordinal: d.changes[len(d.changes)-1].Ordinal + 1}
	}
	d.revisionOpen = true
	d.Revision++
	return backend.Ref{Revision: d.Revision}
}

// put returns the entry that it replaced, or nil.
func (d *draft) put(key string, value []byte, lease int64) *backend.Entry {
	entry := &backend.Entry{Key: key, Ref: d.nextRef(), Version: 1, Lease: lease}
	entry.CreateRevision = entry.Revision
	if prev := d.keys.get(key); prev != nil {
		entry.Key, entry.CreateRevision, entry.Version = prev.Key, prev.CreateRevision, prev.Version+1
	}
	return d.record(entry, value)
}

func (d *draft) remove(key string) { d.record(&backend.Entry{Key: key, Ref: d.nextRef()}, nil) }

func (d *draft) record(entry *backend.Entry, value []byte) *backend.Entry {
	prev := d.apply(entry)
	d.changes = append(d.changes, backend.Change{Entry: entry, Value: value, Prev: prev})
	return prev
}

func (d *draft) setLease(id, ttl int64) {
	d.leases.Set(backend.Lease{ID: id, TTL: ttl, Deadline: d.now.Add(time.Duration(ttl) * time.Second)})
	d.leasesTouched = append(d.leasesTouched, id)
}

// endLease deletes the lease, and its keys in one revision.
func (d *draft) endLease(id int64) {
	for _, key := range d.keysOf(id) {
		d.remove(key)
	}
	d.endRevision()
	d.leases.Delete(backend.Lease{ID: id})
	d.leasesTouched = append(d.leasesTouched, id)
}

// commit returns what must be stored, or nil if the draft changes nothing.
func (d *draft) commit() *backend.Commit {
	if !d.forced && len(d.changes) == 0 && len(d.leasesTouched) == 0 && d.Floor == d.base.Floor {
		return nil
	}
	commit := &backend.Commit{Mark: d.Mark, Parent: d.base.Token, Changes: d.changes}
	slices.Sort(d.leasesTouched)
	d.leasesTouched = slices.Compact(d.leasesTouched)
	for _, id := range d.leasesTouched {
		if lease, exists := d.lease(id); exists {
			commit.Leases.Set = append(commit.Leases.Set, lease)
		} else {
			commit.Leases.Ended = append(commit.Leases.Ended, id)
		}
	}
	return commit
}
