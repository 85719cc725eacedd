// Package logging keeps the controller's log short enough to read. It holds what Pawl did, each
// problem once, and the beginning and end of an outage. Everything else is moved to the debug level.
package logging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// repeatAfter is how long a problem that lasts is not told again.
	repeatAfter = 10 * time.Minute
	maxProblems = 1000
)

// Log is one output, with a logger for Pawl and one for the libraries that it uses.
type Log struct {
	Pawl, Libraries *slog.Logger
	Outage          *Outage

	mutex sync.Mutex
	told  *cache.LRUExpireCache
}

// New returns a log that writes to out, whose level decides what is shown.
func New(out slog.Handler) *Log {
	l := &Log{Outage: &Outage{log: slog.New(out)}, told: cache.NewLRUExpireCache(maxProblems)}
	l.Pawl, l.Libraries = slog.New(filter{log: l, out: out}), slog.New(filter{log: l, out: out, library: true})
	return l
}

// isNew reports whether a problem has not been told lately, and notes that it now is.
func (l *Log) isNew(problem string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, told := l.told.Get(problem)
	if !told {
		l.told.Add(problem, nil, repeatAfter)
	}
	return !told
}

// filter chooses the level of each line.
type filter struct {
	log     *Log
	out     slog.Handler
	library bool
	attrs   []slog.Attr
}

func (f filter) Enabled(ctx context.Context, level slog.Level) bool {
	// The libraries' own debug output can hold whole objects, Secrets included.
	return (!f.library || level >= slog.LevelInfo) && f.out.Enabled(ctx, level)
}

func (f filter) Handle(ctx context.Context, record slog.Record) error {
	attrs := slices.AppendSeq(slices.Clone(f.attrs), record.Attrs)
	err := errorIn(attrs)
	if isHandover(record.Message, err) {
		return nil
	}
	if f.isNoise(record, attrs, err) {
		record.Level = slog.LevelDebug
	}
	if !f.out.Enabled(ctx, record.Level) {
		return nil
	}
	return f.out.Handle(ctx, record)
}

func (f filter) isNoise(record slog.Record, attrs []slog.Attr, err error) bool {
	switch {
	case record.Level < slog.LevelWarn:
		return f.library
	case err == nil && !f.library:
		return false // It tells of something that happened, which may happen twice.
	case errors.Is(err, context.Canceled), f.log.Outage.explains(err):
		return true
	}
	return !f.log.isNew(problemOf(record.Message, attrs, err))
}

func (f filter) WithAttrs(attrs []slog.Attr) slog.Handler {
	f.out, f.attrs = f.out.WithAttrs(attrs), slices.Concat(f.attrs, attrs)
	return f
}

func (f filter) WithGroup(name string) slog.Handler {
	f.out = f.out.WithGroup(name)
	return f
}

func errorIn(attrs []slog.Attr) error {
	for _, attr := range attrs {
		if err, ok := attr.Value.Any().(error); ok {
			return err
		}
	}
	return nil
}

// isHandover recognises the error that controller-runtime logs when a clean shutdown gives up the lease.
// A lease that is really lost ends the command with an error instead.
func isHandover(message string, err error) bool {
	return message == "error received after stop sequence was engaged" && err != nil && err.Error() == "leader election lost"
}

// problemOf is the same for lines that tell the same thing. A server that cannot be
// reached, such as another cluster's, is one problem for all who try it.
func problemOf(message string, attrs []slog.Attr, err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if address, err := url.Parse(failed.URL); err == nil {
			return address.Host
		}
	}
	varies := func(attr slog.Attr) bool { return attr.Key == "reconcileID" || attr.Key == "stacktrace" }
	return fmt.Sprint(message, slices.DeleteFunc(attrs, varies))
}
