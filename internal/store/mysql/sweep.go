package mysql

import (
	"context"
	"database/sql"
	"errors"

	"pawl.dev/pawl/internal/store/backend"
)

// inBatch holds for the changes from one ref up to, and without, another. MySQL would read a whole table to compare pairs.
const inBatch = `(revision > ? OR revision = ? AND ordinal >= ?) AND (revision < ? OR revision = ? AND ordinal < ?)`

func batchOf(from, to backend.Ref) []any {
	return []any{from.Revision, from.Revision, from.Ordinal, to.Revision, to.Revision, to.Ordinal}
}

// sweepChanges deletes what a batch of changes replaced, and those that are deletions. It takes the batch twice.
const sweepChanges = `
DELETE c FROM (
  SELECT prev_revision AS revision, prev_ordinal AS ordinal FROM pawl_changes WHERE ` + inBatch + ` AND prev_revision > 0
  UNION ALL
  SELECT revision, ordinal FROM pawl_changes WHERE ` + inBatch + ` AND version = 0
) due STRAIGHT_JOIN pawl_changes c FORCE INDEX (PRIMARY) ON c.revision = due.revision AND c.ordinal = due.ordinal`

// Sweep implements backend.Backend. Its deletions go in one round trip, so no lock waits for this process.
// Processes take turns by the row of pawl_cursor, and a batch that is deleted twice does no harm.
func (db *DB) Sweep(ctx context.Context, floor int64, limit int) (more bool, err error) {
	err = db.with(ctx, db.bulk, func(conn *sql.Conn) error {
		var from backend.Ref
		var oldest, kept int64
		// The caller's floor may be one that a rewind has undone.
		err := conn.QueryRowContext(ctx, `SELECT s.revision, s.ordinal, least(?, h.floor), (SELECT min(seq) FROM pawl_log), h.seq
			FROM `+wholeHead+` JOIN pawl_cursor s`, floor).Scan(&from.Revision, &from.Ordinal, &floor, &oldest, &kept)
		if errors.Is(err, sql.ErrNoRows) {
			return errRestoring
		} else if err != nil {
			return err
		}
		s := &script{conn: conn}
		s.add(`BEGIN`)
		if to := (backend.Ref{Revision: floor}); from.Revision < floor {
			err := conn.QueryRowContext(ctx, `SELECT revision, ordinal FROM pawl_changes WHERE `+inBatch+`
				ORDER BY revision, ordinal LIMIT 1 OFFSET ?`, append(batchOf(from, to), limit)...).Scan(&to.Revision, &to.Ordinal)
			if more = err == nil; !more && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			s.add(`UPDATE pawl_cursor SET revision = ?, ordinal = ? WHERE id = 1 AND revision = ? AND ordinal = ?`,
				to.Revision, to.Ordinal, from.Revision, from.Ordinal)
			s.add(sweepChanges, append(batchOf(from, to), batchOf(from, to)...)...)
		}
		// No process can catch up from these commits. The floor is read again in case the log has just been restored.
		s.add(`SET @pawl_floor = least(?, (SELECT floor FROM pawl_log ORDER BY seq DESC LIMIT 1));
			DELETE FROM pawl_log WHERE seq < ? AND revision + 1 < @pawl_floor; COMMIT`, floor, min(kept, oldest+int64(limit)))
		if err := s.send(ctx); err != nil || more {
			return err
		}
		return conn.QueryRowContext(ctx, `SELECT revision + 1 < ? FROM pawl_log ORDER BY seq LIMIT 1`, floor).Scan(&more)
	})
	return more, err
}
