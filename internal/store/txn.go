package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"pawl.dev/pawl/internal/store/backend"
)

// Field is a number that a key has. Each is 0 for a missing key.
type Field int

// The fields that can be compared.
const (
	ModRevision Field = iota
	CreateRevision
	Version
	Lease
)

// Relation says how a field must stand to a value.
type Relation int

// The relations.
const (
	Equal Relation = iota
	NotEqual
	Less
	Greater
)

// Condition compares a field of one key.
type Condition struct {
	Key      string
	Field    Field
	Relation Relation
	Value    int64
}

// Op is a Put, a Delete or a Query. A Query's Revision is not used.
type Op interface{ run(*draft) Listing }

// Put sets a key, and attaches it to a lease or to none.
type Put struct {
	Key   string
	Value []byte
	Lease int64
	// WithPrev lists the state that it replaced.
	WithPrev bool
}

// Delete removes a range of keys, and counts them.
type Delete struct {
	Keys backend.KeyRange
	// WithPrev lists them too.
	WithPrev bool
}

// Txn runs Then if all conditions hold, and Else if not. All its changes share
// one revision, so a branch must not change a key twice.
type Txn struct {
	If         []Condition
	Then, Else []Op
}

// Outcome is the result of a transaction.
type Outcome struct {
	Succeeded bool
	Revision  int64
	// Results has an item for each operation that ran.
	Results []Listing
}

// ErrResultLost says that a transaction committed, but the old values that it asked for are gone.
var ErrResultLost = errors.New("the transaction committed, but was compacted before its results were read")

// Txn runs a transaction. After an error that is not a refusal, it may or may not have committed.
func (s *Store) Txn(ctx context.Context, txn Txn) (Outcome, error) {
	for {
		var outcome Outcome
		var before int64
		err := s.submit(ctx, txn.values(), func(d *draft) (err error) {
			before = d.Revision
			outcome, err = txn.run(d)
			return err
		})
		if err != nil {
			return Outcome{}, err
		}
		var needValues []*backend.Record
		for i, op := range txn.Branch(outcome.Succeeded) {
			if query, isQuery := op.(Query); !isQuery || !query.KeysOnly {
				needValues = append(needValues, pointersTo(outcome.Results[i].Records)...)
			}
		}
		err = s.fillValues(ctx, needValues, before)
		if _, compacted := errors.AsType[*CompactedError](err); !compacted {
			return outcome, err
		}
		if outcome.Revision != before {
			return Outcome{}, ErrResultLost
		}
	}
}

// Branch returns the operations that run.
func (t Txn) Branch(succeeded bool) []Op {
	if succeeded {
		return t.Then
	}
	return t.Else
}

func (t Txn) values() (values [][]byte) {
	for _, branch := range [][]Op{t.Then, t.Else} {
		for _, op := range branch {
			if put, isPut := op.(Put); isPut {
				values = append(values, put.Value)
			}
		}
	}
	return values
}

func (t Txn) run(d *draft) (Outcome, error) {
	succeeded := !slices.ContainsFunc(t.If, func(c Condition) bool { return !c.holds(d.keys.get(c.Key)) })
	ops := t.Branch(succeeded)
	for _, op := range ops {
		put, isPut := op.(Put)
		if isPut && d.full {
			return Outcome{}, backend.ErrNoSpace
		}
		if isPut && put.Lease != 0 {
			if _, exists := d.lease(put.Lease); !exists {
				return Outcome{}, ErrLeaseNotFound
			}
		}
	}
	results := make([]Listing, len(ops))
	for i, op := range ops {
		results[i] = op.run(d)
		results[i].Head = d.Revision
	}
	return Outcome{Succeeded: succeeded, Revision: d.Revision, Results: results}, nil
}

func (c Condition) holds(entry *backend.Entry) bool {
	var actual int64
	if entry != nil {
		actual = [...]int64{
			ModRevision: entry.Revision, CreateRevision: entry.CreateRevision, Version: entry.Version, Lease: entry.Lease,
		}[c.Field]
	}
	order := cmp.Compare(actual, c.Value)
	return [...]bool{Equal: order == 0, NotEqual: order != 0, Less: order < 0, Greater: order > 0}[c.Relation]
}

func (p Put) run(d *draft) Listing {
	if prev := d.put(p.Key, p.Value, p.Lease); prev != nil && p.WithPrev {
		return Listing{Records: []backend.Record{{Entry: *prev}}}
	}
	return Listing{}
}

func (del Delete) run(d *draft) Listing {
	entries, count := d.keys.page(del.Keys, 0)
	for _, entry := range entries {
		d.remove(entry.Key)
	}
	if del.WithPrev {
		return Listing{Count: count, Records: recordsOf(entries)}
	}
	return Listing{Count: count}
}

func (q Query) run(d *draft) Listing { return d.keys.list(q) }
