package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"

	"pawl.dev/pawl/internal/store/backend"
)

// stillFit repeats, for each commit and each read, the rules of checkSettings that can change under an open connection.
// read_only does not stop a user such as root, nor anyone's reads. From MariaDB 12 on it is a word, not a number.
const stillFit = `(CAST(@@global.read_only AS CHAR) IN ('0', 'OFF') AND @@global.innodb_flush_log_at_trx_commit IN (1, 3)
	AND (NOT @@global.log_bin OR @@global.sync_binlog = 1))`

// settings holds a server's variables. Those that its kind does not have are missing.
type settings map[string]string

// show gives the rows of a SHOW statement, each by its columns' names.
func show(ctx context.Context, conn driver.QueryerContext, statement string) (shown []map[string]string, err error) {
	rows, err := conn.QueryContext(ctx, statement, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	values := make([]driver.Value, len(rows.Columns()))
	for err = rows.Next(values); err == nil; err = rows.Next(values) {
		row := map[string]string{}
		for i, column := range rows.Columns() {
			row[column] = fmt.Sprintf("%s", values[i])
		}
		shown = append(shown, row)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return shown, nil
}

func readSettings(ctx context.Context, conn driver.QueryerContext) (settings, error) {
	rows, err := show(ctx, conn, `SHOW VARIABLES WHERE variable_name IN ('read_only', 'innodb_read_only',
		'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format', 'max_allowed_packet', 'wsrep_on',
		'wsrep_provider', 'group_replication_group_name', 'group_replication_single_primary_mode')`)
	found := settings{}
	for _, row := range rows {
		found[row["Variable_name"]] = row["Value"]
	}
	return found, err
}

// checkPrimary refuses a replica, and returns the settings of any other server.
func checkPrimary(ctx context.Context, conn driver.QueryerContext) (settings, error) {
	found, err := readSettings(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"read_only", "innodb_read_only"} {
		if found[name] != "OFF" {
			return nil, fmt.Errorf("%w: it has %s on, as a replica does; point the endpoint at the primary", backend.ErrReadOnly, name)
		}
	}
	return found, checkReplication(ctx, conn)
}

// checkReplication finds a replica that was left writable, if the user has the right to look.
func checkReplication(ctx context.Context, conn driver.QueryerContext) error {
	sources, err := show(ctx, conn, `SHOW /*M! ALL REPLICAS */ /*!80022 REPLICA */ STATUS`)
	if codeOf(err) == codeRightNeeded {
		return nil
	}
	for _, source := range sources {
		for _, thread := range []string{"Replica_IO_Running", "Replica_SQL_Running", "Slave_IO_Running", "Slave_SQL_Running"} {
			if state, ok := source[thread]; ok && state != "No" {
				return fmt.Errorf("%w: it is a replica (%s=%s) with read_only off; point the endpoint at the primary, "+
					"or finish its promotion with STOP REPLICA", backend.ErrReadOnly, thread, state)
			}
		}
	}
	return err
}

func checkSettings(ctx context.Context, conn driver.QueryerContext) error {
	found, err := checkPrimary(ctx, conn)
	if err != nil {
		return err
	}
	return found.check()
}

// check names the first setting under which a read could be stale, or an acknowledged write lost.
func (s settings) check() error {
	const (
		lossy = "a power cut can lose acknowledged writes; set it to 1"
		stale = "a read on one server can miss a write on another; use a single primary"
	)
	logged, flush := s["log_bin"] == "ON", s["innodb_flush_log_at_trx_commit"]
	packet, _ := strconv.Atoi(s["max_allowed_packet"])
	for _, rule := range []struct {
		name   string
		broken bool
		why    string
	}{
		{"innodb_flush_log_at_trx_commit", flush != "1" && flush != "3", lossy},
		{"sync_binlog", logged && s["sync_binlog"] != "1", lossy},
		{"binlog_format", logged && s["binlog_format"] == "STATEMENT", "replicas would not get the same rows; set it to ROW"},
		{"max_allowed_packet", packet < minPacket, "a commit of large objects would not fit; set it to 16M or more"},
		{"wsrep_on", s["wsrep_on"] == "ON" && s["wsrep_provider"] != "none", stale},
		{
			"group_replication_single_primary_mode",
			s["group_replication_group_name"] != "" && s["group_replication_single_primary_mode"] == "OFF", stale,
		},
	} {
		if rule.broken {
			return backend.Unfit(fmt.Errorf("MySQL has %s=%s, with which %s", rule.name, s[rule.name], rule.why))
		}
	}
	return nil
}

func (db *DB) checkFit(ctx context.Context, conn *sql.Conn) error {
	var fit bool
	if err := conn.QueryRowContext(ctx, `SELECT `+stillFit).Scan(&fit); err != nil || fit {
		return err
	}
	return db.nameSetting(ctx, conn)
}

// nameSetting says why the server has stopped being fit.
func (db *DB) nameSetting(ctx context.Context, conn *sql.Conn) error {
	db.generation.Add(1)
	if err := conn.Raw(func(raw any) error { return checkSettings(ctx, raw.(driverConn)) }); err != nil {
		return err
	}
	return fmt.Errorf("%w: it was a moment ago", backend.ErrReadOnly)
}
