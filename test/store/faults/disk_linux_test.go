package faults

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sys/unix"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/test/store/storetest"
)

// disk is the storage of one process, which can be made to run out.
type disk struct {
	node       *node
	fill, free func()
	// logged is how the log names the cause.
	logged string
	// limited is set for a limit on the size of files, which SQLite cannot tell from any other failure to write.
	limited bool
	// real is set unless the disk is an imitation.
	real       bool
	hasReserve func() bool
}

const diskIsFull = "the database's disk is full"

// smallValue fits in a page. MariaDB aborts if a larger one is the first to find the disk full.
const smallValue = 6 << 10

// mountDisk mounts a tmpfs on dir, and reports whether that is permitted.
func mountDisk(t *testing.T, dir, options string) (d disk, mounted bool) {
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64m,"+options); err != nil {
		t.Logf("imitating a full disk, since a tmpfs cannot be mounted: %v", err)
		return d, false
	}
	t.Log("filling a real tmpfs")
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	ballast := filepath.Join(dir, "ballast")
	return disk{
		logged: diskIsFull, real: true,
		fill: func() {
			if err := os.WriteFile(ballast, make([]byte, 64<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
				t.Fatalf("filling the disk gave %v", err)
			}
		},
		free: func() { must(t, os.Remove(ballast)) },
	}, true
}

func sqliteDisk(t *testing.T) disk {
	endpoint := storetest.SQLite(t)
	d, mounted := mountDisk(t, filepath.Dir(strings.TrimPrefix(endpoint, "sqlite://")), "mode=700")
	n := startNode(t, endpoint)
	if !mounted {
		var original unix.Rlimit
		must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &original))
		limit := func(bytes uint64) {
			must(t, unix.Prlimit(n.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: original.Max}, nil))
		}
		d = disk{fill: func() { limit(2 << 20) }, free: func() { limit(original.Cur) }, logged: "disk I/O error", limited: true}
	}
	d.node, d.hasReserve = n, func() bool { return true } // It is made before the store serves.
	return d
}

// postgresDisk holds the tables. With no room for its write-ahead log PostgreSQL stops, which is an outage like any other.
func postgresDisk(t *testing.T) disk {
	server := pgserver.StartForTest(t, pgserver.Options{})
	admin, database := server.AdminURL("postgres"), newDatabase(t, server)
	data := scalar[string](t, admin, `SHOW data_directory`)
	var owner unix.Stat_t
	must(t, unix.Stat(data, &owner))
	dir := filepath.Join(filepath.Dir(data), "tables")
	must(t, os.Mkdir(dir, 0o700))
	d, mounted := mountDisk(t, dir, fmt.Sprintf("mode=700,uid=%d,gid=%d", owner.Uid, owner.Gid))
	if mounted {
		execute(t, admin, fmt.Sprintf(`CREATE TABLESPACE small LOCATION '%s'`, dir))
		execute(t, admin, fmt.Sprintf(`ALTER DATABASE %s SET TABLESPACE small`, pgserver.DatabaseName(database)))
	} else {
		d = disk{logged: diskIsFull, free: func() { execute(t, database, `DROP TRIGGER refuse ON pawl_changes`) }}
		d.fill = func() {
			execute(t, database, `
				CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
				BEGIN
					RAISE EXCEPTION 'no space' USING ERRCODE = '53100';
				END $$;
				CREATE TRIGGER refuse BEFORE INSERT ON pawl_changes FOR EACH ROW EXECUTE FUNCTION refuse()`)
		}
	}
	d.node = startNode(t, database)
	d.hasReserve = func() bool { return scalar[bool](t, database, `SELECT pg_relation_size('pawl_reserve') >= 8 << 20`) }
	return d
}

// mysqlDisk holds the tables. With no room for its logs MySQL waits, which is an outage like any other.
func mysqlDisk(t *testing.T) disk {
	server := mysqlserver.StartForTest(t, mysqlserver.Options{})
	database := newDatabase(t, server)
	dir := filepath.Join(server.DataDir(), mysqlserver.DatabaseName(database))
	var owner unix.Stat_t
	must(t, unix.Stat(dir, &owner))
	d, mounted := mountDisk(t, dir, fmt.Sprintf("mode=700,uid=%d,gid=%d", owner.Uid, owner.Gid))
	if !mounted {
		d = disk{logged: diskIsFull, free: func() { execute(t, database, `DROP TRIGGER refuse`) }}
		d.fill = func() {
			execute(t, database, `CREATE TRIGGER refuse BEFORE INSERT ON pawl_changes FOR EACH ROW
				SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114`)
		}
	}
	d.node = startNode(t, database)
	d.hasReserve = func() bool { return scalar[int](t, database, `SELECT count(*) FROM pawl_filler`) > 0 }
	return d
}

func incompressible(bytes int) string {
	value := make([]byte, bytes)
	rand.Read(value)
	return string(value)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	for name, newDisk := range map[string]func(*testing.T) disk{"PostgreSQL": postgresDisk, "MySQL": mysqlDisk, "SQLite": sqliteDisk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDisk(t)
			n, acknowledged := d.node, map[string]string{}
			var head int64
			write := func(bytes int) error {
				name, value := fmt.Sprint(len(acknowledged)), incompressible(bytes)
				revision, err := n.tryPut(name, value)
				if err == nil {
					acknowledged[name], head = value, revision
				}
				return err
			}
			expectAll := func(when string) {
				if values := n.list(); !maps.Equal(values, acknowledged) {
					t.Errorf("%s, the %d keys are not the %d that were acknowledged", when, len(values), len(acknowledged))
				}
			}
			for range 10 {
				must(t, write(64<<10))
			}
			n.Restart() // Values must now be read from the disk.

			d.fill()
			var err error
			for _, bytes := range []int{smallValue, 64 << 10} {
				for err = nil; err == nil && len(acknowledged) < 5000; {
					err = write(bytes)
				}
			}
			if d.limited {
				expectUnavailable(t, err, d.logged)
			} else if !errors.Is(err, rpctypes.ErrGRPCNoSpace) {
				t.Errorf("want etcd's error for no space, got: %v", err)
			}
			n.WaitLog(d.logged)
			expectAll("with the disk full")
			if !n.isServing() {
				t.Error("a store that still serves reads is NOT_SERVING")
			}
			next := n.watchFrom(head + 1)

			d.free()
			must(t, write(64<<10))
			expectEvent(t, next, head)
			n.Restart()
			expectAll("after a restart")
		})
	}
}

func TestDeletionsFreeAFullDisk(t *testing.T) {
	t.Parallel()
	for name, newDisk := range map[string]func(*testing.T) disk{"PostgreSQL": postgresDisk, "MySQL": mysqlDisk, "SQLite": sqliteDisk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			explain := explainLast(t)
			d := newDisk(t)
			if !d.real {
				t.Skip("an imitation has no space to free")
			}
			n, keys := d.node, 0
			isReady := func() bool { return n.count("pawl_store_database_writable") == 1 }
			var lastPut error
			put := func(bytes int) error {
				if _, lastPut = n.tryPut(fmt.Sprintf("%06d", keys), incompressible(bytes)); lastPut == nil {
					keys++
				}
				return lastPut
			}
			defer explain(func() string { return fmt.Sprintf("the last put gave %v; %s", lastPut, n.standing()) })
			// Long keys make sure that their deletions need new pages.
			for i := range 300 {
				n.put(fmt.Sprint("long", i, strings.Repeat("k", 1000)), "")
			}
			// InnoDB counts as full until several megabytes are free.
			for range 250 {
				must(t, put(64<<10))
			}
			eventually(t, "the reserve", d.hasReserve)
			d.fill()
			useUp := func(bytes int) {
				for put(bytes) == nil {
					continue
				}
				if !errors.Is(lastPut, rpctypes.ErrGRPCNoSpace) {
					t.Fatalf("want etcd's error for no space, got: %v", lastPut)
				}
			}
			useUp(smallValue)
			useUp(64 << 10)
			// The history that is dropped meanwhile can make a little room again.
			eventually(t, "/readyz, the metric and the alarm to say that the disk is full", func() bool {
				useUp(1 << 10)
				response, err := http.Get(n.MetricsURL() + "/readyz")
				must(t, err)
				defer response.Body.Close()
				alarms, err := pb.NewMaintenanceClient(n.conn).Alarm(n.ctx(), &pb.AlarmRequest{})
				must(t, err)
				return response.StatusCode == http.StatusServiceUnavailable && !isReady() && len(alarms.Alarms) == 1
			})

			n.Restart()
			remove := func(start, end string, want int) {
				t.Helper()
				request := &pb.DeleteRangeRequest{Key: []byte(keyPrefix + start), RangeEnd: []byte(keyPrefix + end)}
				deleted, err := n.DeleteRange(n.ctx(), request)
				if err != nil || deleted.Deleted != int64(want) {
					t.Fatalf("deleting %d keys gave %v and %v", want, deleted, err)
				}
			}
			remove("long", "lonh", 300)
			for i := range 10 {
				remove(fmt.Sprintf("%06d", i), fmt.Sprintf("%06d", i+1), 1)
			}
			remove("000011", ":", keys-11)
			// Nobody compacts, and nothing else leaves the disk.
			eventually(t, "puts to work again", func() bool { return put(1<<20) == nil })
			eventually(t, "the store to be ready", isReady)
			n.Restart()
			if values := n.list(); len(values) != 2 || len(values["000010"]) != 64<<10 {
				t.Errorf("%d keys are left, want the one that was spared and the new one", len(values))
			}
		})
	}
}
