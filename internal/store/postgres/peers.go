package postgres

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// announceGap coalesces signals, each of which takes a lock across the whole instance.
	announceGap = 5 * time.Millisecond
	// loneGap takes its place until a peer has been heard. One that is there all the same still gets signals.
	loneGap        = 50 * time.Millisecond
	reconnectPause = time.Second

	notifyQuery = `SELECT pg_notify('pawl_store', $1)`
	// greeting begins the signal of a process that has started to listen. Its peers answer with one of theirs.
	greeting = "hello "
)

// peers tells other processes of our commits, and hears of theirs. All of it is
// best effort: PgBouncer drops the signals, and the store polls as well.
type peers struct {
	pool *pgxpool.Pool
	// self marks our own signals.
	self               string
	committed, pending chan struct{}
	heard              atomic.Bool

	started sync.Once
	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

func newPeers(pool *pgxpool.Pool) *peers {
	p := &peers{pool: pool, self: rand.Text(), committed: make(chan struct{}, 1), pending: make(chan struct{}, 1)}
	p.running, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *peers) start() {
	p.started.Do(func() {
		p.workers.Go(func() { p.repeat(p.notify) })
		p.workers.Go(func() { p.repeat(p.listen) })
	})
}

func (p *peers) close() {
	p.stop()
	p.workers.Wait()
}

func (p *peers) repeat(task func() (pause time.Duration)) {
	for {
		select {
		case <-time.After(task()):
		case <-p.running.Done():
			return
		}
	}
}

func (p *peers) announce() { raise(p.pending) }

func raise(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

func (p *peers) notify() (pause time.Duration) {
	select {
	case <-p.pending:
		ctx, cancel := context.WithTimeout(p.running, connectTimeout)
		defer cancel()
		_, _ = p.pool.Exec(ctx, notifyQuery, p.self)
	case <-p.running.Done():
	}
	if p.heard.Load() {
		return announceGap
	}
	return loneGap
}

func (p *peers) listen() (pause time.Duration) {
	config := p.pool.Config().ConnConfig
	config.OnNotification = p.hear
	conn, err := pgx.ConnectConfig(p.running, config)
	if err != nil {
		return reconnectPause
	}
	defer conn.Close(p.running)
	if _, err = conn.Exec(p.running, `LISTEN pawl_store`); err == nil {
		_, _ = conn.Exec(p.running, notifyQuery, pgx.QueryExecModeExec, greeting+p.self)
	}
	for err == nil {
		err = conn.PgConn().WaitForNotification(p.running)
	}
	return reconnectPause
}

func (p *peers) hear(_ *pgconn.PgConn, notification *pgconn.Notification) {
	sender, greets := strings.CutPrefix(notification.Payload, greeting)
	if sender == p.self {
		return
	}
	p.heard.Store(true)
	raise(p.committed)
	if greets {
		p.announce()
	}
}
