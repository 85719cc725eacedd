package faults

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
)

// flight is what a client sends before it waits for an answer.
type flight struct {
	bytes []byte
	// locks is set if it takes the writers' lock before deciding, and held if it commits with that taken.
	pulls, locks, commits, held bool
}

func commits(f flight) bool          { return f.commits }
func takesLock(f flight) bool        { return f.locks }
func pulls(f flight) bool            { return f.pulls && !f.locks }
func commitsUnderLock(f flight) bool { return f.commits && f.held }

// protocol reads what one client sends.
type protocol interface {
	readFlight(from *bufio.Reader) (flight, error)
	// goodbye makes the server close the connection, once it has done all that came before.
	goodbye() []byte
}

func protocolOf(database string) protocol {
	if isMySQL(database) {
		return mysqlProtocol{}
	}
	return &postgresProtocol{}
}

type postgresProtocol struct {
	// prepared holds statements by name. It is nil until the client has introduced itself.
	prepared map[string]string
}

func (*postgresProtocol) goodbye() []byte { return []byte{'X', 0, 0, 0, 4} }

// readMessage reads a message whose length follows a tag of the given size.
func readMessage(from *bufio.Reader, tag int) ([]byte, error) {
	header, err := from.Peek(tag + 4)
	if err != nil {
		return nil, err
	}
	message := make([]byte, tag+int(binary.BigEndian.Uint32(header[tag:])))
	_, err = io.ReadFull(from, message)
	return message, err
}

func (p *postgresProtocol) readFlight(from *bufio.Reader) (f flight, err error) {
	if p.prepared == nil {
		p.prepared = map[string]string{}
		f.bytes, err = readMessage(from, 0)
		return f, err
	}
	// runs holds the statements that it executes, and not those that it only prepares.
	var runs []string
	calls := func(function string) bool {
		return slices.ContainsFunc(runs, func(statement string) bool { return strings.Contains(statement, function+"(") })
	}
	for {
		message, err := readMessage(from, 1)
		if err != nil {
			return f, err
		}
		f.bytes = append(f.bytes, message...)
		fields := bytes.SplitN(message[5:], []byte{0}, 3)
		switch message[0] {
		case 'P': // Parse: a name and its statement.
			p.prepared[string(fields[0])] = string(fields[1])
		case 'B': // Bind: a portal and a statement's name.
			runs = append(runs, p.prepared[string(fields[1])])
		case 'D', 'E': // Describe and Execute.
		default:
			f.pulls, f.locks, f.commits, f.held = calls("pawl_pull"), calls("pawl_lock"), calls("pawl_append"), len(runs) > 1
			return f, nil
		}
	}
}

type mysqlProtocol struct{}

func (mysqlProtocol) goodbye() []byte { return []byte{1, 0, 0, 0, 1} }

// A packet begins with three bytes of length and a sequence number.
func (mysqlProtocol) readFlight(from *bufio.Reader) (f flight, err error) {
	header, err := from.Peek(4)
	if err != nil {
		return f, err
	}
	f.bytes = make([]byte, 4+binary.LittleEndian.Uint32(header)&0xffffff)
	_, err = io.ReadFull(from, f.bytes)
	has := func(text string) bool { return bytes.Contains(f.bytes, []byte(text)) }
	f.pulls, f.locks, f.commits, f.held = has("WHERE seq BETWEEN"), has("FOR UPDATE"), has("UPDATE pawl_anchor SET"), !has("BEGIN")
	return f, err
}
