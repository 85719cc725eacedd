package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

type product string

const (
	pawlStore product = "pawl-store"
	kine      product = "kine"
	etcd      product = "etcd"
)

type database string

const (
	onPostgres database = "PostgreSQL"
	onMySQL    database = "MySQL"
	onSQLite   database = "SQLite"
	// builtIn is etcd's.
	builtIn database = "its own"
)

// kineSQLite is kine's default, except that every commit is synced, as it is by the other two.
const kineSQLite = "?_journal_mode=WAL&_busy_timeout=30000&_synchronous=FULL&_txlock=immediate&_stmt_cache_size=20&cache=shared"

type contender struct {
	product  product
	database database
}

func (c contender) String() string { return fmt.Sprintf("%s on %s", c.product, c.database) }

type server struct {
	*clientv3.Client
	metrics string
	process *child.Process
}

// with starts processes of a contender on one empty database, and ends them after use.
func (b *bench) with(ctx context.Context, c contender, processes int, use func(servers []*server, endpoint string) error) error {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	endpoint := filepath.Join(dir, "data")
	switch {
	case c.database == onPostgres:
		if endpoint, err = b.postgres.NewDatabase(ctx); err != nil {
			return err
		}
		defer b.dropDatabase(ctx, endpoint)
	case c.database == onMySQL:
		if endpoint, err = b.mysql.NewDatabase(ctx); err != nil {
			return err
		}
		defer func() { reportDrop(ctx, b.mysql.DropDatabase(ctx, endpoint)) }()
	case c == contender{kine, onSQLite}:
		endpoint = "sqlite://" + endpoint + kineSQLite
	case c.database == onSQLite:
		endpoint = "sqlite://" + endpoint
	}
	var servers []*server
	for range processes {
		s, err := b.start(ctx, c.product, endpoint)
		if err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
		defer s.stop()
		servers = append(servers, s)
	}
	if err := use(servers, endpoint); err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	return nil
}

func (b *bench) start(ctx context.Context, p product, endpoint string) (*server, error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	address, second := addresses[0], addresses[1]
	arguments := []string{"--endpoint", endpoint, "--listen-address", address, "--metrics-bind-address", second}
	switch p {
	case pawlStore:
		arguments = append(arguments, "--metrics-enable-profiling")
	case kine:
		arguments = append(arguments, "--datastore-max-idle-connections=100")
	case etcd:
		arguments = []string{
			"--data-dir", endpoint, "--listen-client-urls", "http://" + address, "--advertise-client-urls", "http://" + address,
			"--listen-peer-urls", "http://" + second, "--log-level", "warn",
		}
	}
	log, err := os.CreateTemp(b.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(b.programs[p], arguments...)
	cmd.Stdout, cmd.Stderr = log, log
	s := &server{metrics: second}
	if s.process, err = child.Start(cmd); err != nil {
		return nil, err
	}
	if err := s.connect(ctx, address); err != nil {
		s.stop()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("did not start: %w\n%s", err, output)
	}
	return s, nil
}

func (s *server) connect(ctx context.Context, address string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	go func() {
		<-s.process.Done()
		cancel()
	}()
	// Waiting for the port spares gRPC's pause after a refused connection.
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			break
		}
	}
	if s.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()}); err == nil {
		_, err = s.Get(ctx, "/registry/health")
	}
	return err
}

func (s *server) stop() {
	if s.Client != nil {
		s.Close()
	}
	s.process.Kill()
}

// peakMiB is the most memory that the process has had resident.
func (s *server) peakMiB() (float64, error) {
	process, err := procfs.NewProc(s.process.PID())
	if err != nil {
		return 0, fmt.Errorf("measuring memory needs Linux's /proc: %w", err)
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}

func freeAddresses(count int) (addresses []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// dropDatabase keeps one contender's vacuum and checkpoint out of the next one's time.
func (b *bench) dropDatabase(ctx context.Context, url string) {
	statement := "DROP DATABASE " + pgx.Identifier{pgserver.DatabaseName(url)}.Sanitize() + " WITH (FORCE)"
	reportDrop(ctx, execute(ctx, b.postgres.AdminURL("postgres"), statement))
}

func reportDrop(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		progress("could not drop a database: %v", err)
	}
}

// analyze gives the planner the statistics that a database in use would have.
func (b *bench) analyze(ctx context.Context, c contender, url string) error {
	switch c.database {
	case onPostgres:
		return execute(ctx, url, "VACUUM ANALYZE")
	case onMySQL:
		table := map[product]string{pawlStore: "pawl_changes", kine: "kine"}[c.product]
		return b.mysql.Exec(ctx, "ANALYZE TABLE "+mysqlserver.DatabaseName(url)+"."+table)
	default:
		return nil
	}
}

func execute(ctx context.Context, url, statement string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
