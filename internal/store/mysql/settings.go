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

// stillFit repeats, for each commit and each read, the rules of settings.check that can change under an open connection.
// read_only does not stop a user such as root, nor anyone's reads.
const stillFit = `(NOT @@global.read_only AND @@global.innodb_flush_log_at_trx_commit IN (1, 3)
	AND (NOT @@global.log_bin OR @@global.sync_binlog = 1))`

// settings holds a server's variables. Those that its kind does not have are missing.
type settings map[string]string

func checkSettings(ctx context.Context, conn driver.QueryerContext) error {
	rows, err := conn.QueryContext(ctx, `SHOW VARIABLES WHERE variable_name IN ('read_only', 'innodb_read_only',
		'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format', 'max_allowed_packet', 'wsrep_on',
		'wsrep_provider', 'group_replication_group_name', 'group_replication_single_primary_mode')`, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	found, row := settings{}, make([]driver.Value, 2)
	for err = rows.Next(row); err == nil; err = rows.Next(row) {
		found[fmt.Sprintf("%s", row[0])] = fmt.Sprintf("%s", row[1])
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return found.check()
}

func readOnly(setting string) error {
	return fmt.Errorf("%w: it has %s on, as a replica does; point the endpoint at the primary", backend.ErrReadOnly, setting)
}

// check names the first setting under which a read could be stale, or an acknowledged write lost.
func (s settings) check() error {
	for _, name := range []string{"read_only", "innodb_read_only"} {
		if s[name] != "OFF" {
			return readOnly(name)
		}
	}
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
