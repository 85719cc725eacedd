package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"pawl.dev/pawl/internal/store/backend"
)

// An insert carries at most about this much.
const (
	insertRows  = 64
	insertBytes = 4 << 20
)

// ErrKineInUse refuses to replace kine's rows.
var ErrKineInUse = errors.New("the table kine is not empty")

// Export writes the store's live keys, with their revisions, as a table that kine can serve.
// It verifies them before it commits, and otherwise changes nothing.
func Export(ctx context.Context, from backend.Backend, to Database, options Options) (Summary, error) {
	if err := to.checkIdle(ctx, kineServer()); err != nil {
		return Summary{}, err
	}
	if head, err := headOf(ctx, from); err != nil || head.Seq == 0 {
		return Summary{}, cmp.Or(err, backend.ErrNoStore)
	}
	if err := to.create(ctx); err != nil {
		return Summary{}, err
	}
	job := exportJob{dialect: to.dialect(), from: from, to: to, options: options}
	err := to.transact(ctx, readWrite, func(tx *sql.Tx) error {
		job.tx = tx
		steps := []func(context.Context) error{job.startTable, job.copyKeys, job.markFloor, job.verify, job.publishTable}
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Summary{}, err
	}
	return job.summary, nil
}

type exportJob struct {
	dialect
	from    backend.Backend
	to      Database
	options Options
	tx      *sql.Tx

	// head is the store's revision, and last the highest id that kine's table has ever had.
	head, last int64
	// previous is the revision of the record before.
	previous int64
	ttls     map[int64]int64

	pending      []kineRow
	pendingBytes int
	// copied holds the keys as kine will serve them.
	copied  tally
	summary Summary
}

// startTable replaces any old one, whose ids may have only 32 bits.
func (j *exportJob) startTable(ctx context.Context) error {
	replaced, err := kineHead(ctx, j.to, j.tx)
	if err != nil {
		return err
	}
	if replaced > 0 && !j.options.Overwrite {
		return fmt.Errorf("%w; choose another database, or replace its rows with --overwrite", ErrKineInUse)
	}
	j.last = replaced
	if _, err := j.tx.ExecContext(ctx, `DROP TABLE IF EXISTS `+j.filled); err != nil {
		return err
	}
	_, err = j.tx.ExecContext(ctx, j.createTable)
	return err
}

func (j *exportJob) copyKeys(ctx context.Context) error {
	stage := j.options.Progress.begin("Copying", 0)
	defer stage.end()
	err := j.from.Snapshot(ctx, backend.Visitor{
		Values: true,
		Head: func(head backend.Mark, leases []backend.Lease) error {
			// Whoever has seen the end of the old table must be below the new floor.
			j.head, j.last = head.Revision, max(head.Revision, j.last+1)
			j.ttls = map[int64]int64{}
			for _, lease := range leases {
				j.ttls[lease.ID] = max(1, lease.TTL)
			}
			j.summary.Leases = int64(len(leases))
			return nil
		},
		Record: func(record backend.Record) error {
			stage.count(record.Key, record.Value)
			return j.add(ctx, record)
		},
	})
	if err != nil {
		return err
	}
	j.summary.Keys, j.summary.Bytes = stage.keys, stage.bytes
	return j.flush(ctx)
}

func (j *exportJob) add(ctx context.Context, record backend.Record) error {
	tooLong := j.longestName > 0 && utf8.RuneCountInString(record.Key) > j.longestName
	if tooLong || record.Key == claimRow || strings.ContainsRune(record.Key, 0) || !utf8.ValidString(record.Key) {
		return fmt.Errorf("kine cannot hold the key %q; delete it first", record.Key)
	}
	// Records come in order of revision. Kubernetes never writes two keys at once, but other clients can.
	shared := record.Revision == j.previous
	j.previous = record.Revision
	if shared {
		j.last++
		j.summary.Renumbered++
		record.Revision = j.last
	}
	row := rowFor(record, j.ttls[record.Lease])
	j.copied.add(row.record())
	j.pending = append(j.pending, row)
	if j.pendingBytes += len(row.value); j.pendingBytes < insertBytes && len(j.pending) < insertRows {
		return nil
	}
	return j.flush(ctx)
}

func (j *exportJob) flush(ctx context.Context) error {
	if len(j.pending) == 0 {
		return nil
	}
	var rows [][]any
	for _, row := range j.pending {
		rows = append(rows, []any{row.id, row.name, row.created, row.createRevision, row.ttl, row.value, 0, 0})
	}
	j.pending, j.pendingBytes = j.pending[:0], 0
	return j.insert(ctx, rows...)
}

func (j *exportJob) insert(ctx context.Context, rows ...[]any) error {
	var tuples []string
	var arguments []any
	for _, row := range rows {
		var placeholders []string
		for _, cell := range row {
			arguments = append(arguments, cell)
			placeholders = append(placeholders, j.placeholder(len(arguments)))
		}
		tuples = append(tuples, "("+strings.Join(placeholders, ", ")+")")
	}
	const columns = ` (id, name, created, create_revision, lease, value, deleted, prev_revision) VALUES `
	_, err := j.tx.ExecContext(ctx, `INSERT INTO `+j.filled+columns+strings.Join(tuples, ", "), arguments...)
	return err
}

// markFloor tells kine that there is no history. A filler follows, since the API server watches its own
// key of that name from the head, and would be sent kine's row if that were the head.
func (j *exportJob) markFloor(ctx context.Context) error {
	floor, head := j.last+1, j.last+2
	j.summary.Revision = head
	err := j.insert(ctx,
		[]any{floor, compactKey, 1, 0, 0, []byte{}, 0, floor},
		[]any{head, fmt.Sprintf("gap-%d", head), 0, 0, 0, nil, 1, 0})
	if err == nil && j.setSequence != "" {
		_, err = j.tx.ExecContext(ctx, j.setSequence, head)
	}
	return err
}

func (j *exportJob) publishTable(ctx context.Context) (err error) {
	if j.publish != "" {
		_, err = j.tx.ExecContext(ctx, j.publish)
	}
	return err
}

func (j *exportJob) verify(ctx context.Context) error {
	stage := j.options.Progress.begin("Reading the copy", j.copied.keys)
	defer stage.end()
	var stored tally
	err := scanKine(ctx, j.tx, j.filled, func(record backend.Record) error {
		stage.count(record.Key, record.Value)
		stored.add(record)
		return nil
	})
	if err != nil {
		return err
	}
	now, err := headOf(ctx, j.from)
	if err != nil {
		return err
	}
	if now.Revision != j.head {
		return fmt.Errorf("%w: the store went from revision %d to %d during the export; %s",
			ErrBusy, j.head, now.Revision, stopStore)
	}
	return j.copied.matches(stored)
}
