package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// A writer that stops is thrown out before those behind it give up. That never touches a commit that waits for a replica.
const (
	beginWriting = `SET wait_timeout = 3; BEGIN`
	takeLock     = beginWriting + `; SELECT seq INTO @pawl_seq FROM pawl_anchor WHERE id = 1 FOR UPDATE;`
	endWriting   = `SET wait_timeout = 86400, @pawl_released = RELEASE_ALL_LOCKS()`
)

// moveAnchor takes the writers' lock. It fails for want of a token, which ends the script, unless the
// commit can follow the head. Only a caller that has seen the fork may write across one.
const moveAnchor = `UPDATE pawl_anchor SET
token = IF(seq = ? AND token = ? AND (? OR lineage = ` + lineage + `)
           AND (SELECT version FROM pawl_meta) = ? AND ` + stillFit + `, ?, NULL),
seq = seq + 1, lineage = ` + lineage + ` WHERE id = 1`

// insertCommit fails likewise if there was no anchor to move. It comes last, so that a full disk never has it to undo.
const insertCommit = `INSERT INTO pawl_log VALUES (?, (SELECT token FROM pawl_anchor WHERE id = 1), ?, ?, ?, ?, ?)`

// unsettled names a lock that a writer holds until its COMMIT has returned. Others can see a commit sooner: before it is
// on disk if there is no binary log, and before a replica has it under AFTER_COMMIT. So readers wait for this lock.
func unsettled(commit backend.Mark) string {
	return "pawl-store " + strconv.FormatInt(commit.Token, 10)
}

// Append implements backend.Backend.
func (db *DB) Append(ctx context.Context, commit *backend.Commit) error {
	return db.withReserve(ctx, func() error { return db.append(ctx, commit) }, func() bool { return !commit.Adds() })
}

func (db *DB) append(ctx context.Context, commit *backend.Commit) error {
	return db.with(ctx, db.control, func(conn *sql.Conn) error {
		s := &script{conn: conn}
		s.add(beginWriting)
		err := db.commit(ctx, s, commit, false)
		if errors.Is(err, backend.ErrStale) {
			s.rollBack(ctx)
		}
		return err
	})
}

// AppendLocked implements backend.Backend.
func (db *DB) AppendLocked(ctx context.Context, turn backend.Turn, decide func(backend.Tail) (*backend.Commit, error)) error {
	var commit *backend.Commit
	write := func() error {
		return db.appendLocked(ctx, turn, func(tail backend.Tail) (_ *backend.Commit, err error) {
			commit, err = decide(tail)
			return commit, err
		})
	}
	return db.withReserve(ctx, write, func() bool { return commit != nil && !commit.Adds() })
}

func (db *DB) appendLocked(ctx context.Context, turn backend.Turn, decide func(backend.Tail) (*backend.Commit, error)) error {
	return db.with(ctx, db.control, func(conn *sql.Conn) error {
		s := &script{conn: conn, turn: turn}
		if err := s.sendAhead(ctx); err != nil {
			return err
		}
		tail, err := db.pull(ctx, conn, request{after: turn.After, valueBytes: turn.ValueBytes, locked: true})
		if err != nil {
			return fmt.Errorf("take the writers' lock: %w", explain(err))
		}
		commit, err := decide(tail)
		if err == nil && commit != nil {
			err = db.commit(ctx, s, commit, tail.Forked)
		}
		if commit == nil || errors.Is(err, backend.ErrStale) {
			s.rollBack(ctx)
		}
		return err
	})
}

// commit adds a commit to the open transaction, and ends that.
func (db *DB) commit(ctx context.Context, s *script, commit *backend.Commit, acrossFork bool) error {
	leases, err := commit.Leases.Encode()
	if err != nil {
		return err
	}
	var bytes int
	for _, change := range commit.Changes {
		bytes += len(change.Value)
	}
	s.add(moveAnchor, commit.Seq-1, commit.Parent, acrossFork, backend.SchemaVersion, commit.Token)
	if db.latelyFull() && commit.Adds() {
		s.tryRoom(bytes)
	}
	for i := 0; err == nil && i < len(commit.Changes); i++ {
		err = s.addChange(ctx, commit.Changes[i])
	}
	if err == nil {
		err = s.addLeases(ctx, commit.Leases)
	}
	if err != nil {
		return explainWrite(err)
	}
	s.add(insertCommit, commit.Seq, commit.Revision, commit.Floor, len(commit.Changes), bytes, leases)
	s.add(`DO GET_LOCK(?, 0); COMMIT;`+endWriting+s.forgetValues(), unsettled(commit.Mark))
	return explainCommit(s.send(ctx))
}

// rollBack frees the connection for another use. If that fails, closing it frees the locks.
func (s *script) rollBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := s.conn.ExecContext(ctx, `ROLLBACK;`+endWriting+s.forgetValues()); err != nil {
		discard(s.conn)
	}
}
