package release

import (
	"context"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// DeclarationReader reads the object behind an Intent. It never uses a cache.
type DeclarationReader interface {
	// Read returns the current intent, or nil if the object is gone.
	Read(ctx context.Context) (*Intent, error)
	// Identify returns the current identity, or the zero one if the object is gone.
	Identify(ctx context.Context) (Identity, error)
	// Blocker returns what a new revision must wait for, or an uninstall if the object is being deleted, or nil.
	// commit is set if the revision would move the release to that commit of its branch or tag.
	Blocker(ctx context.Context, commit string) (*Blocker, error)
	// KindIsBeingRemoved reports whether the object's CRD is being deleted.
	KindIsBeingRemoved(ctx context.Context) (bool, error)
}

// Declaration also writes to that object. A write returns records.ErrStale if the object has changed since Read.
type Declaration interface {
	DeclarationReader
	// Hold makes sure of the finalizer, and stores the inventory.
	Hold(ctx context.Context, inventory Inventory) error
	// UseApproval notes that an approved plan has begun.
	UseApproval(ctx context.Context, plan records.Digest) error
	// Note sets an annotation, or removes it if value is "".
	Note(ctx context.Context, annotation, value string) error
	// LetGo removes the finalizer.
	LetGo(ctx context.Context) error
}

// Recaller is a Declaration whose object came from a cache.
type Recaller interface {
	// Recall is Read without a request for the object itself. If that proves to have
	// changed, a write returns records.ErrStale as ever, and Identify the zero identity.
	Recall(ctx context.Context) (*Intent, error)
}

// Witness is a Declaration that hears at once of what leaves no trace by the end of a pass. It may be told the same again.
type Witness interface {
	// Kept is given the message of an event about kept data.
	Kept(ctx context.Context, revision int, message string)
	// Repairing is told of drift before that is put back.
	Repairing(ctx context.Context, revision int, message string)
}

// Blocker is another declaration that must come first.
type Blocker struct {
	Reason  fault.Reason
	Message string
	// Recheck is set if no event will say when it is out of the way.
	Recheck time.Duration
	// Commit is set if it follows the same branch, and all that is wrong is that it is at this other commit.
	Commit string
}

// OwnerFinder returns the name of the declaration that a stamp points to, or "" if it is gone.
type OwnerFinder func(ctx context.Context, owner records.Owner) (string, error)

// Controllers tells of the other programs that keep Helm releases.
type Controllers interface {
	// Keeping names one that keeps the release, with the remedy, or returns "". hub reads with Pawl's own
	// rights in the cluster that holds the declaration. That there is none must have been true after since.
	Keeping(ctx context.Context, v *View, history records.History, hub cluster.Reader, since time.Time) (string, error)
	// FindOwner is an OwnerFinder for a Pawl that serves the cluster which reader reads.
	FindOwner(ctx context.Context, reader cluster.Reader, owner records.Owner) (string, error)
	// Made says how to compare a record, if one of them has made it.
	Made(record *records.Record) Likeness
}

// Likeness says how to tell whether a declaration would reproduce a record.
type Likeness struct {
	// AnyChart is set if the name and version of the record's chart say nothing about its objects.
	AnyChart bool
	// Equivalent is like manifest.Equivalent.
	Equivalent func(stored, first, second []*manifest.Object) bool
}
