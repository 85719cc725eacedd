package records

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// mirrorPatience is how long a watch may trail this process's own writes before the API server is asked instead.
const mirrorPatience = 500 * time.Millisecond

// Reader is one release's records as a pass knows them.
type Reader struct {
	// History is as it was last read, with the writes that have followed.
	History History

	store *Store
	// mirror may be nil. It only spares requests.
	mirror *Mirror
	loaded map[bodyKey]*Record
}

// bodyKey names a record's body, which changes only with its status.
type bodyKey struct {
	uid    types.UID
	status Status
}

// List reads the history anew, and leaves History alone.
func (r *Reader) List(ctx context.Context) (History, error) { return r.store.History(ctx) }

// Load returns the body of a revision, which the caller must not change.
func (r *Reader) Load(ctx context.Context, entry Entry) (*Record, error) {
	if record := r.Loaded(entry); record != nil {
		return record, nil
	}
	return r.load(ctx, entry, false)
}

// Loaded is Load without a request. It returns nil if one would be needed.
func (r *Reader) Loaded(entry Entry) *Record { return r.loaded[bodyKey{entry.UID, entry.Status}] }

// IsUnchanged loads a revision, and reports whether no one has written to it since entry was read.
func (r *Reader) IsUnchanged(ctx context.Context, entry Entry) bool {
	_, err := r.load(ctx, entry, true)
	return err == nil
}

func (r *Reader) load(ctx context.Context, entry Entry, unchanged bool) (*Record, error) {
	record, err := r.store.load(ctx, entry, unchanged)
	if err == nil {
		r.loaded[bodyKey{entry.UID, entry.Status}] = record
	}
	return record, err
}

// Confirm returns ErrStale unless the head is still as History has it.
// What was read before a confirmation was not written by a later operation.
func (r *Reader) Confirm(ctx context.Context) error { return r.History.confirm(r.List(ctx)) }

// ConfirmWrite is Confirm for what was read or created before this pass's last write to the head.
func (r *Reader) ConfirmWrite(ctx context.Context) error {
	return r.History.confirm(r.ListSinceWrite(ctx))
}

// Confirming returns a Confirm for another history than History.
func (r *Reader) Confirming(history History) func(context.Context) error {
	return func(ctx context.Context) error { return history.confirm(r.List(ctx)) }
}

func (h History) confirm(live History, err error) error {
	if err == nil && !live.SameHead(h) {
		return ErrStale
	}
	return err
}

// ListSinceWrite returns the history as it was at some moment after this pass's last write to
// the head. A watch that has delivered that write proves as much as a list made after it.
func (r *Reader) ListSinceWrite(ctx context.Context) (History, error) {
	if r.mirror != nil {
		if history, mirrored := r.mirror.Await(ctx, r.store.at, r.History.Position()); mirrored && history.SameHead(r.History) {
			return history, nil
		}
	}
	return r.List(ctx)
}

// Assume takes the place of a write in a preview.
func (r *Reader) Assume(_ context.Context, entry Entry) error {
	r.History = r.History.With(entry)
	return nil
}
