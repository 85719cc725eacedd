package trouble

import (
	"bytes"
	"fmt"
	"net"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/test/internal/clock"
)

const megabyte = 1_000_000

// link carries a megabyte a second each way on each connection, and counts the bytes.
type link struct {
	// database leads through it.
	database string
	bytes    atomic.Int64
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func startLink(t *testing.T, database string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &link{database: loopbackAddress.ReplaceAllString(database, listener.Addr().String())}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", loopbackAddress.FindString(database))
			if err != nil {
				client.Close()
				continue
			}
			go l.carry(client, server)
			go l.carry(server, client)
		}
	}()
	return l
}

func (l *link) carry(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		count, readErr := from.Read(buffer)
		l.bytes.Add(int64(count))
		clock.Elapse(time.Duration(count) * time.Second / megabyte)
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}

func TestAStoreBehindASlowLinkKeepsUp(t *testing.T) {
	onEachServer(t, func(t *testing.T, database string) {
		l := startLink(t, database)
		fast, slow := serve(t, open(t, database), store.Options{}), serve(t, open(t, l.database), store.Options{})
		request := store.WatchRequest{Keys: backend.SingleKey("7"), Start: slow.Revision() + 1}
		watcher, err := slow.Watch(request, make(chan struct{}, 1))
		must(t, err)
		defer watcher.Close()
		values := map[string][]byte{}
		for i := range 14 {
			values[fmt.Sprint(i)] = incompressible(megabyte)
			fast.put(fmt.Sprint(i), values[fmt.Sprint(i)])
		}
		slow.put("own", nil)
		if count, carried := slow.count(), l.bytes.Load(); count != 15 || carried > megabyte {
			t.Errorf("the slow store has %d of 15 keys, for which the link carried %d bytes", count, carried)
		}

		// The values that stayed behind come when they are wanted.
		events, err := watcher.Read(patient(t), slow.Revision())
		must(t, err)
		if len(events) != 1 || !bytes.Equal(events[0].Value, values["7"]) {
			t.Errorf("a watch got %d events, and not the one with its value", len(events))
		}
		listing, err := slow.Range(patient(t), store.Query{Keys: backend.SingleKey("13")})
		must(t, err)
		if !bytes.Equal(listing.Records[0].Value, values["13"]) {
			t.Errorf("a read got %d bytes, and not the value", len(listing.Records[0].Value))
		}
	})
}

func TestLittleCrossesTheLinkUnderTheLock(t *testing.T) {
	onEachServer(t, littleCrossesTheLink)
	t.Run("PgBouncer", func(t *testing.T) {
		t.Parallel()
		littleCrossesTheLink(t, pgserver.BouncedDatabase(t))
	})
}

func littleCrossesTheLink(t *testing.T, database string) {
	l := startLink(t, database)
	fast, slow := serve(t, open(t, database), store.Options{}), open(t, l.database)
	must(t, slow.Prepare(patient(t)))
	head := func() backend.Mark {
		tail, err := slow.Pull(patient(t), backend.Mark{Seq: 1 << 40}, 0)
		must(t, err)
		return tail.Head
	}
	turn := backend.Turn{After: head(), ValueBytes: 1000}
	fast.put("large", incompressible(megabyte))
	fast.fill("many", 4*backend.LockedRows, nil)
	before := l.bytes.Load()
	must(t, slow.AppendLocked(patient(t), turn, func(tail backend.Tail) (*backend.Commit, error) {
		if len(tail.Commits) != 1 || tail.ValueBytes() > 0 || tail.Head.Revision != fast.Revision() {
			t.Errorf("the lock's holder got %d commits, want the head and only the small commit, without its value", len(tail.Commits))
		}
		return nil, nil
	}))
	if carried := l.bytes.Load() - before; carried > megabyte/2 {
		t.Errorf("catching up under the lock took %d bytes", carried)
	}

	// The commit takes two of the three values that were sent ahead, in another order.
	turn = backend.Turn{After: head(), Values: [][]byte{incompressible(200_000), incompressible(1000), incompressible(300_000)}}
	values := [][]byte{turn.Values[2], []byte("small"), {}, turn.Values[0]}
	must(t, slow.AppendLocked(patient(t), turn, func(tail backend.Tail) (*backend.Commit, error) {
		before = l.bytes.Load()
		commit := &backend.Commit{Mark: tail.Head.Next(), Parent: tail.Head.Token}
		commit.Revision++
		for i, value := range values {
			ref := backend.Ref{Revision: commit.Revision, Ordinal: int32(i)}
			entry := &backend.Entry{Key: fmt.Sprint("sent", i), Ref: ref, CreateRevision: ref.Revision, Version: 1}
			commit.Changes = append(commit.Changes, backend.Change{Entry: entry, Value: value})
		}
		return commit, nil
	}))
	if carried := l.bytes.Load() - before; carried > 20_000 {
		t.Errorf("committing under the lock took %d bytes", carried)
	}
	listing, err := fast.Range(patient(t), store.Query{Keys: backend.KeyRange{Start: "sent"}})
	must(t, err)
	for i, value := range values {
		if len(listing.Records) != len(values) || !bytes.Equal(listing.Records[i].Value, value) {
			t.Fatalf("value %d was not stored as it was given", i)
		}
	}
}

// The commit is three megabytes of keys, and cannot be split.
func TestAPullMayOutlastTheTimeoutWhileRowsArrive(t *testing.T) {
	onEachServer(t, func(t *testing.T, database string) {
		fast := serve(t, open(t, database), store.Options{})
		slow := serve(t, open(t, startLink(t, database).database), store.Options{Timeout: 2 * time.Second})
		const keys = 3000
		fast.fill(string(bytes.Repeat([]byte("k"), 1000)), keys, nil)
		eventually(t, "the slow store to catch up", func() bool { return slow.Revision() == fast.Revision() })
		eventually(t, "it to be ready", func() bool { return slow.Ready() == nil })
	})
}
