package backend

import "context"

type listenerKey struct{}

// WithListener returns a context whose queries call heard for each row.
// A read of unknown size can then be bounded by silence, and not by time.
func WithListener(ctx context.Context, heard func()) context.Context {
	return context.WithValue(ctx, listenerKey{}, heard)
}

// Heard returns rows that tell the listener of ctx, if it has one, as each arrives.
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
