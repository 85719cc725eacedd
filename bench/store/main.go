// Command store measures pawl-store beside kine and etcd, on one machine in one run.
// docs/internals/store.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/devcluster/gotool"
	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

// bench holds what all measures share.
type bench struct {
	programs map[product]string
	postgres *pgserver.Server
	mysql    *mysqlserver.Server
	// databases selects those to measure.
	databases *regexp.Regexp
	// writers selects the loads of writes.
	writers  *regexp.Regexp
	dir      string
	duration time.Duration
	rounds   int
	maxKeys  int
	profiles string
	results  []result
}

// result is a row of the report.
type result struct {
	measure, pawl, kine, etcd string
	target, reached           string
	met                       bool
}

func main() {
	b := &bench{programs: map[product]string{}}
	pawl := flag.String("pawl-store", "bin/pawl-store", "the program to measure")
	only := flag.String("only", "", "a regular expression for the measures to take: writes, latency, lists, size, scale")
	b.databases = regexp.MustCompile("")
	flag.TextVar(b.databases, "databases", b.databases,
		"a regular expression for the databases of writes and lists: PostgreSQL, MySQL, SQLite")
	b.writers = regexp.MustCompile("")
	flag.TextVar(b.writers, "writers", b.writers, "a regular expression for the numbers of writers: 64, 1")
	flag.DurationVar(&b.duration, "duration", 5*time.Second, "how long one round of writes lasts")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each measure, of which the median is reported")
	flag.IntVar(&b.maxKeys, "keys", 500_000, "keys in the largest store")
	flag.StringVar(&b.profiles, "profiles", "", "a folder for CPU profiles of pawl-store under the write load")
	flag.Parse()
	b.programs[pawlStore] = *pawl
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *only)
	stop()
	b.report()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, only string) (err error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if len(b.chosen(onPostgres, onMySQL, onSQLite)) == 0 {
		return fmt.Errorf("-databases %q matches none; give a regular expression, such as 'PostgreSQL|SQLite'", b.databases)
	}
	for peer, name := range map[product]gotool.Name{kine: gotool.Kine, etcd: gotool.Etcd} {
		if b.programs[peer], err = gotool.Path(ctx, name, os.Stderr); err != nil {
			return err
		}
	}
	if b.dir, err = os.MkdirTemp("", "bench-store-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	b.postgres, err = pgserver.Start(ctx, pgserver.Options{Durable: true, Settings: map[string]string{
		// PostgreSQL's own defaults, except room for kine's connections and a vacuum often enough to see.
		"shared_buffers": "128MB", "max_connections": "300", "autovacuum": "on", "autovacuum_naptime": "5s",
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.postgres.Close()) }()
	if b.databases.MatchString(string(onMySQL)) {
		// MariaDB's own defaults have no binary log, and MySQL's have one.
		if b.mysql, err = mysqlserver.Start(ctx, mysqlserver.Options{Durable: true}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.mysql.Close()) }()
		progress("MySQL is %s", b.mysql.Version())
	}
	for _, measure := range []struct {
		name string
		take func(context.Context) error
	}{{"writes", b.writes}, {"latency", b.latency}, {"lists", b.lists}, {"size", b.size}, {"scale", b.scale}} {
		if !wanted.MatchString(measure.name) {
			continue
		}
		if err := measure.take(ctx); err != nil {
			return fmt.Errorf("%s: %w", measure.name, err)
		}
	}
	return nil
}

// chosen drops the databases that were not asked for.
func (b *bench) chosen(databases ...database) []database {
	return slices.DeleteFunc(databases, func(db database) bool { return !b.databases.MatchString(string(db)) })
}

// contendersOn returns pawl-store and kine on each database, and etcd.
func contendersOn(databases []database) (contenders []contender) {
	for _, db := range databases {
		contenders = append(contenders, contender{pawlStore, db}, contender{kine, db})
	}
	return append(contenders, etcdAlone)
}

func (b *bench) report() {
	fmt.Println("| Measure | pawl-store | kine | etcd | Target | Result |\n|---|---|---|---|---|---|")
	for _, r := range b.results {
		if !r.met {
			r.reached += ", **missed**"
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", r.measure, r.pawl, r.kine, r.etcd, r.target, r.reached)
	}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
