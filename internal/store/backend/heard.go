package backend

import (
	"context"
	"errors"
	"time"
)

type listenerKey struct{}

// Patiently runs a read of unknown size. It gives context.DeadlineExceeded only once no row has been Heard for so long.
func Patiently(ctx context.Context, patience time.Duration, read func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(context.DeadlineExceeded) })
	defer silence.Stop()
	err := read(context.WithValue(ctx, listenerKey{}, func() { silence.Reset(patience) }))
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	return err
}

// Heard returns rows of which each renews the patience of ctx, if it comes from Patiently.
func Heard(ctx context.Context, rows Rows) Rows {
	if heard, ok := ctx.Value(listenerKey{}).(func()); ok {
		return heardRows{rows, heard}
	}
	return rows
}

type heardRows struct {
	Rows
	heard func()
}

func (r heardRows) Next() bool {
	defer r.heard()
	return r.Rows.Next()
}
