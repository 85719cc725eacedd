package mysql

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// minPacket is MariaDB's default for max_allowed_packet. It holds any batch of puts.
	minPacket = 16 << 20
	// headroom is for the statements around a script's rows.
	headroom = 64 << 10
	// numberBytes is the most that a number takes as text.
	numberBytes = 20
)

// script gathers statements so that they take one round trip. If they outgrow a packet, they take several.
type script struct {
	conn *sql.Conn
	// turn has the values that are sent ahead.
	turn      backend.Turn
	text      strings.Builder
	arguments []any
	// bytes is the most that the text can take once its arguments are escaped.
	bytes int
	// list is the start of the last statement, if more items can be added to it.
	list *list
}

// list is a statement that takes any number of items.
type list struct{ start, end string }

var (
	insertChanges = &list{start: `INSERT INTO pawl_changes VALUES `}
	setVariables  = &list{start: `SET `}
	replaceLeases = &list{start: `REPLACE INTO pawl_leases VALUES `}
	deleteLeases  = &list{start: `DELETE FROM pawl_leases WHERE id IN (`, end: `)`}
)

// sizeOf is the most that text takes with its arguments in place.
func sizeOf(text string, arguments ...any) int {
	size := len(text)
	for _, argument := range arguments {
		bytes, _ := argument.([]byte)
		size += numberBytes + 2*len(bytes)
	}
	return size
}

func (s *script) write(text string, arguments ...any) {
	s.text.WriteString(text)
	s.arguments = append(s.arguments, arguments...)
	s.bytes += sizeOf(text, arguments...)
}

func (s *script) endList() {
	if s.list != nil {
		s.write(s.list.end)
		s.list = nil
	}
}

// add appends a statement.
func (s *script) add(statement string, arguments ...any) {
	if s.endList(); s.bytes > 0 {
		s.write(";")
	}
	s.write(statement, arguments...)
}

// addItem extends a statement, and first sends what has gathered if the item might not fit.
func (s *script) addItem(ctx context.Context, to *list, item string, arguments ...any) error {
	if s.bytes+sizeOf(item, arguments...) > minPacket-headroom {
		if err := s.send(ctx); err != nil {
			return err
		}
	}
	if s.list == to {
		s.write(",")
	} else {
		s.add(to.start)
		s.list = to
	}
	s.write(item, arguments...)
	return nil
}

func (s *script) addChange(ctx context.Context, c backend.Change) error {
	prev := c.PrevRef()
	columns := []any{
		c.Revision, int64(c.Ordinal), c.CreateRevision, c.Version, c.Lease, prev.Revision, int64(prev.Ordinal),
		backend.NotNull([]byte(c.Key)), backend.NotNull(c.Value),
	}
	if index := s.turn.Index(c.Value); index >= 0 {
		return s.addItem(ctx, insertChanges, `(?,?,?,?,?,?,?,?,`+variable(index)+`)`, columns[:8]...)
	}
	return s.addItem(ctx, insertChanges, `(?,?,?,?,?,?,?,?,?)`, columns...)
}

// variable holds one of the turn's values on the server.
func variable(index int) string { return "@pawl_" + strconv.Itoa(index) }

func (s *script) sendAhead(ctx context.Context) error {
	for index, value := range s.turn.Values {
		if err := s.addItem(ctx, setVariables, variable(index)+` = ?`, value); err != nil {
			return err
		}
	}
	return s.send(ctx)
}

// forgetValues continues a SET statement.
func (s *script) forgetValues() string {
	var text strings.Builder
	for index := range s.turn.Values {
		text.WriteString(", " + variable(index) + " = NULL")
	}
	return text.String()
}

func (s *script) addLeases(ctx context.Context, leases backend.LeaseChanges) error {
	for _, id := range leases.Ended {
		if err := s.addItem(ctx, deleteLeases, `?`, id); err != nil {
			return err
		}
	}
	for _, lease := range leases.Set {
		if err := s.addItem(ctx, replaceLeases, `(?,?,?)`, lease.ID, lease.TTL, lease.Deadline.UnixMilli()); err != nil {
			return err
		}
	}
	return nil
}

// send runs the statements until one fails, and empties the script.
func (s *script) send(ctx context.Context) error {
	if s.endList(); s.bytes == 0 {
		return nil
	}
	_, err := s.conn.ExecContext(ctx, s.text.String(), s.arguments...)
	*s = script{conn: s.conn, turn: s.turn}
	return err
}
