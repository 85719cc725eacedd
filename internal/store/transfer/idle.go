package transfer

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/store/postgres"
)

// pollWait is over twice the interval at which kine polls by default. pawl-store's is shorter.
const pollWait = 2500 * time.Millisecond

// Remedies for ErrBusy.
const (
	stopKine    = "stop kine, or k3s or k0s on every server, first"
	stopStore   = "stop the API servers and pawl-store first"
	stopClients = "stop every API server that uses it first"
)

// server is a program that has to be stopped for a move. A small copy can fit between
// two writes of a running cluster, so comparing revisions is not enough to tell.
type server struct {
	name, remedy string
	// poll matches the query that it sends to PostgreSQL even when nothing happens,
	// and those that can take its place as a connection's last.
	poll string
}

func kineServer() server { return server{name: "kine", remedy: stopKine, poll: `\mFROM kine\M`} }

// CheckStopped gives ErrBusy if a pawl-store is serving db.
// Call it before this process opens the same database in any other way.
func CheckStopped(ctx context.Context, db Database) error {
	return db.checkIdle(ctx, server{name: "pawl-store", remedy: stopStore, poll: `\mpawl_(pull|append|lock|store)\M`})
}

// checkIdle waits for a new poll. An old one proves nothing, since a pooler keeps a session after its client has gone.
func (p PostgreSQL) checkIdle(ctx context.Context, other server) error {
	var first time.Time
	for deadline := time.Now().Add(pollWait); time.Now().Before(deadline); {
		var last sql.NullTime
		err := p.transact(ctx, readOnly, func(tx *sql.Tx) error {
			return tx.QueryRowContext(ctx, `SELECT max(query_start) FROM pg_stat_activity
				WHERE datname = current_database() AND backend_type = 'client backend' AND query ~* $1`, other.poll).Scan(&last)
		})
		switch {
		case postgres.IsMissingDatabase(err):
			return nil
		case err != nil || !last.Valid:
			return err
		case first.IsZero():
			first = last.Time
		case last.Time.After(first):
			return fmt.Errorf("%w: %s is running on it; %s", ErrBusy, other.name, other.remedy)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkIdle looks for the lock that SQLite holds for as long as it has a database open in WAL mode.
// This process must not have the file open yet, since closing any descriptor of it drops all its locks.
func (s SQLite) checkIdle(_ context.Context, other server) error {
	if !exists(s.Path) {
		return nil
	}
	path, err := s.resolve()
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	// Some file systems have no locks, and so nothing to tell.
	if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK {
		holder := "another process"
		if lock.Pid > 0 {
			holder = fmt.Sprintf("process %d", lock.Pid)
		}
		return fmt.Errorf("%w: %s has the file open; %s", ErrBusy, holder, other.remedy)
	}
	return nil
}

// pause waits between two looks at something.
func pause(ctx context.Context) error {
	select {
	case <-time.After(200 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
