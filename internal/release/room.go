package release

import (
	"context"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/release/records"
)

// bytesPerManifestByte is about what a pass needs for its copies of a revision: as text, objects, requests and replies.
const bytesPerManifestByte = 16

// WithRoom calls get for a revision's text. If that is large and there is no memory to work on it, a command
// waits and gets it again. A controller has other releases to serve, and gets an error for which budget.IsShortage holds.
func WithRoom[T any](ctx context.Context, v *View, get func() (T, int, error)) (found T, err error) {
	try := func() error {
		value, size, err := get()
		if err == nil {
			err = v.Room.Need(bytesPerManifestByte*int64(size), 0)
		}
		if err == nil {
			found = value
		}
		return err
	}
	if v.ForCommand {
		err = v.Room.Run(ctx, try)
	} else {
		err = try()
	}
	return found, err
}

// Load reads the body of a revision.
func (v *View) Load(ctx context.Context, entry records.Entry) (*records.Record, error) {
	return WithRoom(ctx, v, func() (*records.Record, int, error) {
		record, err := v.Reader.Load(ctx, entry)
		if err != nil {
			return nil, 0, err
		}
		return record, TextBytes(record.Manifest, record.Hooks), nil
	})
}

// TextBytes is the size of a manifest with its hooks.
func TextBytes(manifest string, hooks []*releasev1.Hook) int {
	size := len(manifest)
	for _, hook := range hooks {
		size += len(hook.Manifest)
	}
	return size
}
