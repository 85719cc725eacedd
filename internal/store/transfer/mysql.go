package transfer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"pawl.dev/pawl/internal/store/mysql"
)

// MySQL is a database of MySQL or MariaDB.
type MySQL struct{ Config *gomysql.Config }

// Creating or dropping a table commits, so an export fills another, and renames it.
// kine adds no indexes to a table that exists. Its own compares names without regard to case, and holds only ASCII.
func (MySQL) dialect() dialect {
	return dialect{
		hasTable: `SELECT count(*) FROM information_schema.tables WHERE table_schema = database() AND table_name = 'kine'`,
		filled:   "pawl_export",
		createTable: `CREATE TABLE pawl_export (id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
			name varchar(630) COLLATE utf8mb4_bin, created integer, deleted integer, create_revision bigint unsigned,
			prev_revision bigint unsigned, lease integer, value mediumblob, old_value mediumblob,
			INDEX kine_name_index (name), INDEX kine_name_id_index (name, id), INDEX kine_id_deleted_index (id, deleted),
			INDEX kine_prev_revision_index (prev_revision), UNIQUE INDEX kine_name_prev_revision_uindex (name, prev_revision)
			) ENGINE = InnoDB; BEGIN`,
		publish: `COMMIT; DROP TABLE IF EXISTS pawl_replaced; CREATE TABLE IF NOT EXISTS kine LIKE pawl_export;
			RENAME TABLE kine TO pawl_replaced, pawl_export TO kine; DROP TABLE pawl_replaced`,
		placeholder: func(int) string { return "?" },
		longestName: 630,
	}
}

func (m MySQL) transact(ctx context.Context, access access, use func(*sql.Tx) error) error {
	connector, err := mysql.NewConnector(m.Config)
	if err != nil {
		return err
	}
	options := &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: access == readOnly}
	return transact(ctx, sql.OpenDB(connector), options, use)
}

func (m MySQL) create(ctx context.Context) error { return mysql.CreateDatabase(ctx, m.Config) }

// checkIdle looks for a client that goes on sending queries, as both servers do. MySQL does not show what they were.
func (m MySQL) checkIdle(ctx context.Context, other server) error {
	err := m.transact(ctx, readOnly, func(tx *sql.Tx) error {
		for began := time.Now(); ; {
			var client string
			var quiet int
			watched := time.Since(began)
			err := tx.QueryRowContext(ctx, `SELECT concat(user, '@', host), time FROM information_schema.processlist
				WHERE db = database() AND id <> connection_id() AND time <= ?
				ORDER BY time LIMIT 1`, pollWait.Seconds()).Scan(&client, &quiet)
			if err != nil {
				return err
			}
			// The server counts whole seconds.
			if watched > time.Duration(quiet+1)*time.Second {
				return fmt.Errorf("%w: %s, or another client, is running on it from %s; %s", ErrBusy, other.name, client, other.remedy)
			}
			if err := pause(ctx); err != nil {
				return err
			}
		}
	})
	if errors.Is(err, sql.ErrNoRows) || mysql.IsMissingDatabase(err) {
		return nil
	}
	return err
}
