package backend

import (
	"encoding/json"
	"fmt"
	"slices"
)

const (
	// PullLimit is the most commits that one Pull returns. It may return fewer if they are large, but at least one.
	PullLimit = 1024
	// LockedRows bounds the commits and changes that are pulled under the writers' lock. A larger commit is left out.
	LockedRows = 2048
)

// LeaseChanges is what a commit does to leases. No ID appears twice.
type LeaseChanges struct {
	// Set holds leases that were granted or renewed.
	Set   []Lease `json:"set,omitempty"`
	Ended []int64 `json:"ended,omitempty"`
}

// Empty reports whether no lease changes.
func (c LeaseChanges) Empty() bool { return len(c.Set)+len(c.Ended) == 0 }

// Encode returns the JSON that the commit log stores, or nil if there are no changes.
func (c LeaseChanges) Encode() ([]byte, error) {
	if c.Empty() {
		return nil, nil
	}
	return json.Marshal(c)
}

// Add extends the tail by a row of the commit log. Rows come in order, from the one at after.Seq.
// It returns the commit to which the row's changes belong, or nil if they are not wanted.
func (t *Tail) Add(after, row Mark, leases []byte) (*Commit, error) {
	if row.Seq == after.Seq {
		t.Follows = row.Token == after.Token
		return nil, nil
	}
	if !t.Follows {
		return nil, nil
	}
	commit := &Commit{Mark: row, Parent: after.Token}
	if len(t.Commits) > 0 {
		commit.Parent = t.Commits[len(t.Commits)-1].Token
	}
	if len(leases) > 0 {
		if err := json.Unmarshal(leases, &commit.Leases); err != nil {
			return nil, fmt.Errorf("read the leases of commit %d: %w", row.Seq, err)
		}
	}
	t.Commits = append(t.Commits, commit)
	return commit, nil
}

// ValueBytes returns the size of the values that came with the tail.
func (t *Tail) ValueBytes() (bytes int) {
	for _, commit := range t.Commits {
		for _, change := range commit.Changes {
			bytes += len(change.Value)
		}
	}
	return bytes
}

// FirstRevision returns the first revision that the commit adds. If it adds none, that is above its Revision.
func (c *Commit) FirstRevision() int64 {
	if len(c.Changes) == 0 {
		return c.Revision + 1
	}
	return c.Changes[0].Revision
}

// Adds reports whether the commit puts a key. One that does not may be the way out of a full disk.
func (c *Commit) Adds() bool {
	return slices.ContainsFunc(c.Changes, func(change Change) bool { return !change.Deleted() })
}

// Ordinals numbers seeded records, of which several may share a revision.
type Ordinals map[int64]int32

// Next returns the ordinal for another record of the revision.
func (o Ordinals) Next(revision int64) int32 {
	o[revision]++
	return o[revision] - 1
}

// NotNull returns value in a form that drivers do not store as NULL.
func NotNull(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
