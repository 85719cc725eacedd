package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// lineage changes with a promotion, since a replica has another ID, and with a restored dump, which creates the tables anew.
// identify is too slow for every query. It runs for each new connection, and again before a fork is believed.
const (
	lineage  = `concat_ws('/', @@server_id, @pawl_identity)`
	identify = `SET @pawl_identity = (SELECT concat_ws('/', unix_timestamp(create_time) /*!80000 , @@server_uuid */)
		FROM information_schema.tables WHERE table_schema = database() AND table_name = 'pawl_anchor');`
)

// wholeHead is the newest commit h, or no row while a dump is being restored.
const wholeHead = `pawl_anchor a JOIN pawl_log h ON h.seq = a.seq AND h.token = a.token
	AND h.seq = (SELECT max(seq) FROM pawl_log) AND a.id = 1`

// logQuery gives the commits in a range of numbers, and then the head. In that order, the floor accounts for any that have gone.
// Joining them would take a temporary table.
const logQuery = `
SELECT seq, token, revision, floor, changes, bytes, leases FROM pawl_log WHERE seq BETWEEN ? AND ? ORDER BY seq;
SELECT m.version, ` + stillFit + `, a.lineage <> ` + lineage + `, CAST(unix_timestamp(now(6)) * 1000000 AS SIGNED),
       h.seq, h.token, h.revision, h.floor
FROM ` + wholeHead + ` JOIN pawl_meta m`

// settleQuery waits for a commit to be safe: see unsettled.
const settleQuery = `SELECT coalesce(GET_LOCK(?, 5) AND RELEASE_LOCK(?), 0)`

// changesQuery takes the last revision whose values are wanted, a range of revisions, and a commit that must still be in the log.
const changesQuery = `
SELECT c.key, c.revision, c.ordinal, c.create_revision, c.version, c.lease, IF(c.revision <= ?, c.value, NULL)
FROM pawl_changes c WHERE c.revision > ? AND c.revision <= ? AND EXISTS (SELECT 1 FROM pawl_log WHERE seq = ? AND token = ?)
ORDER BY c.revision, c.ordinal`

// pullRows is about the most commits and changes that come without the writers' lock.
const pullRows = 8192

var (
	errUnsettled = errors.New("a commit is still waiting for the database's disk or replica")
	errMissing   = errors.New("a commit's changes are missing from the database; restore a backup")
)

// Pull implements backend.Backend.
func (db *DB) Pull(ctx context.Context, after backend.Mark, valueBytes int) (tail backend.Tail, err error) {
	asked := request{after: after, valueBytes: valueBytes}
	err = db.with(ctx, db.control, func(conn *sql.Conn) error {
		// A compaction or a restore can come between the two queries, and the next look shows it.
		if tail, err = db.pull(ctx, conn, asked); errors.Is(err, errMissing) {
			tail, err = db.pull(ctx, conn, asked)
		}
		return err
	})
	return tail, err
}

// request says what to pull.
type request struct {
	after      backend.Mark
	valueBytes int
	// locked takes the writers' lock first.
	locked bool
}

// extract is a tail whose changes have yet to be read.
type extract struct {
	backend.Tail
	request
	// fit is false if the server's settings have changed for the worse.
	fit            bool
	changes, bytes int
	// valued is the last revision whose values are within valueBytes.
	valued int64
}

// pull takes one round trip, and another if there is news.
func (db *DB) pull(ctx context.Context, conn *sql.Conn, asked request) (backend.Tail, error) {
	first := ""
	if asked.locked {
		first = takeLock
	}
	found, err := readLog(ctx, conn, first, asked)
	if err == nil && (found.Forked || !found.Follows) {
		db.generation.Add(1)
		found, err = readLog(ctx, conn, identify, asked)
	}
	switch {
	case err != nil:
	case !found.fit:
		err = db.nameSetting(ctx, conn)
	case found.Head != asked.after || len(found.Commits) > 0:
		err = found.readChanges(ctx, conn)
	}
	return found.Tail, err
}

func readLog(ctx context.Context, conn *sql.Conn, first string, asked request) (*extract, error) {
	e := &extract{request: asked}
	return e, queryAll(ctx, conn, []scanner{e.scanLog, e.scanHead}, first+logQuery, e.after.Seq, e.after.Seq+backend.PullLimit)
}

func (e *extract) scanLog(rows backend.Rows) error {
	var mark backend.Mark
	var changes, bytes int
	var leases []byte
	for len(e.Commits)+e.changes < pullRows && rows.Next() {
		if err := rows.Scan(&mark.Seq, &mark.Token, &mark.Revision, &mark.Floor, &changes, &bytes, &leases); err != nil {
			return err
		}
		if e.locked && mark.Seq > e.after.Seq && len(e.Commits)+e.changes+changes >= backend.LockedRows {
			break
		}
		commit, err := e.Add(e.after, mark, leases)
		if err != nil {
			return err
		}
		if commit == nil {
			continue
		}
		if e.changes, e.bytes = e.changes+changes, e.bytes+bytes; e.bytes <= e.valueBytes {
			e.valued = mark.Revision
		}
	}
	return nil
}

func (e *extract) scanHead(rows backend.Rows) error {
	if !rows.Next() {
		return cmp.Or(rows.Err(), errRestoring)
	}
	var version int
	var clock int64
	head := &e.Head
	if err := rows.Scan(&version, &e.fit, &e.Forked, &clock, &head.Seq, &head.Token, &head.Revision, &head.Floor); err != nil {
		return err
	}
	e.Now = time.UnixMicro(clock)
	return backend.CheckSchema(version)
}

func (e *extract) readChanges(ctx context.Context, conn *sql.Conn) error {
	last := e.after
	if len(e.Commits) > 0 {
		last = e.Commits[len(e.Commits)-1].Mark
	}
	lock := unsettled(e.Head)
	return queryAll(ctx, conn, []scanner{scanSettled, e.scanChanges}, settleQuery+";"+changesQuery,
		lock, lock, e.valued, e.after.Revision, last.Revision, last.Seq, last.Token)
}

func scanSettled(rows backend.Rows) error {
	var settled bool
	for rows.Next() {
		if err := rows.Scan(&settled); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil || settled {
		return err
	}
	return errUnsettled
}

func (e *extract) scanChanges(rows backend.Rows) error {
	read, commits := 0, e.Commits
	for ; rows.Next(); read++ {
		c := backend.Change{Entry: &backend.Entry{}}
		if err := rows.Scan(&c.Key, &c.Revision, &c.Ordinal, &c.CreateRevision, &c.Version, &c.Lease, &c.Value); err != nil {
			return err
		}
		c.Omitted = c.Revision > e.valued && !c.Deleted()
		for commits[0].Revision < c.Revision {
			commits = commits[1:]
		}
		commits[0].Changes = append(commits[0].Changes, c)
	}
	// Below the floor, the caller knows not to trust them.
	if err := rows.Err(); err != nil || read == e.changes || e.Head.Floor > e.after.Revision+1 {
		return err
	}
	return errMissing
}
