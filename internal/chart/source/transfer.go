package source

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

// transfer is one conversation with a server.
type transfer struct {
	*Fetcher
	client *client
	slots  *slots
	// source is the repository or folder whose things fail together. subject names this one in messages.
	source, subject string
	// host has its own share of the slots.
	host string
}

// bounded returns a loader that runs talk within a slot, the time limit, the memory budget and the source's backoff.
func bounded[T sized](t transfer, talk loader[T]) loader[T] {
	source, server := t.client.identity+" "+t.source, t.client.serverAt(t.host)
	return func(ctx context.Context, stale T) (fresh T, err error) {
		t.client.room, t.client.source = t.options.Budget.Claim(budget.Fetching), source
		defer t.client.room.Release()
		err = t.client.room.Run(ctx, func() error {
			ctx, cancel := context.WithTimeout(ctx, t.options.Timeout)
			defer cancel()
			release, err := t.slots.take(ctx, server, t.subject)
			if err != nil {
				return err
			}
			defer release()
			if err := t.outages.admit(source, t.subject, t.client.hurried); err != nil {
				return err
			}
			fresh, err = talk(ctx, stale)
			t.outages.note(source, t.subject, err)
			return err
		})
		return fresh, err
	}
}

// boundedReader fails with excess once source proves longer than left, and remembers any failure.
type boundedReader struct {
	source      io.Reader
	left        int64
	excess, err error
	// charge may be nil. It is told how much has been read, and fails if there is no room for that.
	charge func(read int64) error
	read   int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.source.Read(p)
	b.read += int64(n)
	if b.left -= int64(n); b.left < 0 {
		n, err = 0, b.excess
	} else if b.charge != nil {
		if short := b.charge(b.read); short != nil {
			n, err = 0, short
		}
	}
	if !errors.Is(err, io.EOF) {
		b.err = err
	}
	return n, err
}

// limit bounds a reply. Reading it takes weight bytes of memory for each of its own, up to most.
func (c *client) limit(body io.Reader, limit int64, excess error, weight, most int64) *boundedReader {
	charge := func(read int64) error { return c.room.Need(min(weight*read, most), most) }
	return &boundedReader{source: body, left: limit, excess: excess, charge: charge}
}

// stallGuard ends a connection on which a read gets nothing for too long.
type stallGuard struct {
	io.ReadCloser
	host     string
	patience time.Duration
	// abort makes a read that is under way return.
	abort   func()
	stalled atomic.Bool
}

func (g *stallGuard) Read(p []byte) (int, error) {
	defer time.AfterFunc(g.patience, func() { g.stalled.Store(true); g.abort() }).Stop()
	n, err := g.ReadCloser.Read(p)
	if err != nil && g.stalled.Load() {
		err = fault.Transient(ReasonSourceUnavailable,
			"the download from %s stalled: no byte came for %s; check the server, the network and any proxy", g.host, g.patience)
	}
	return n, err
}

func (g *stallGuard) Close() error {
	defer g.abort()
	return g.ReadCloser.Close()
}
