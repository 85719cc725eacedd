// Package trouble tests what an operator meets in the first years: slow links, stubborn
// databases, files that grow or go missing, backups, and upgrades from a released version.
package trouble

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

func TestMain(m *testing.M) {
	defer storetest.CloseDatabases()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !clock.Poll(storetest.Patience, holds) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
	t.Cleanup(cancel)
	return ctx
}

// onEachDatabase runs a test on every kind but those named.
func onEachDatabase(t *testing.T, test func(t *testing.T, database string), except ...string) {
	t.Parallel()
	for name, database := range storetest.Databases() {
		if !slices.Contains(except, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, database(t))
			})
		}
	}
}

func onEachServer(t *testing.T, test func(t *testing.T, database string)) {
	onEachDatabase(t, test, "SQLite")
}

func open(t *testing.T, database string) backend.Backend {
	t.Helper()
	where, err := endpoint.Parse(database, endpoint.TLS{})
	must(t, err)
	db, err := where.Open(t.Context(), endpoint.Options{})
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// served is a store in this process, for the tests that reach between it and its database.
type served struct {
	*store.Store
	t       *testing.T
	metrics *prometheus.Registry
}

func serve(t *testing.T, db backend.Backend, options store.Options) served {
	t.Helper()
	metrics := prometheus.NewRegistry()
	options.Metrics = metrics
	var st *store.Store
	var err error
	// A busy machine can outlast a short timeout.
	clock.Poll(storetest.Patience, func() bool {
		st, err = store.Open(t.Context(), db, options)
		return !errors.Is(err, context.DeadlineExceeded)
	})
	must(t, err)
	t.Cleanup(st.Close)
	return served{st, t, metrics}
}

func (s served) do(ops ...store.Op) int64 {
	s.t.Helper()
	outcome, err := s.Txn(patient(s.t), store.Txn{Then: ops})
	must(s.t, err)
	return outcome.Revision
}

func (s served) put(key string, value []byte) int64 {
	s.t.Helper()
	return s.do(store.Put{Key: key, Value: value})
}

// fill puts the keys that start with prefix in one revision.
func (s served) fill(prefix string, keys int, value []byte) {
	s.t.Helper()
	ops := make([]store.Op, keys)
	for i := range ops {
		ops[i] = store.Put{Key: prefix + rand.Text(), Value: value}
	}
	s.do(ops...)
}

// dropAll deletes every key in one revision, puts one, and compacts.
func (s served) dropAll() {
	s.t.Helper()
	s.do(store.Delete{})
	_, err := s.Compact(patient(s.t), s.put("last", nil))
	must(s.t, err)
}

func (s served) count() int64 {
	s.t.Helper()
	listing, err := s.Range(patient(s.t), store.Query{CountOnly: true})
	must(s.t, err)
	return listing.Count
}

func (s served) lag(loop string) float64 {
	s.t.Helper()
	families, err := s.metrics.Gather()
	must(s.t, err)
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == "pawl_store_lag_seconds" && metric.Label[0].GetValue() == loop {
				return metric.Gauge.GetValue()
			}
		}
	}
	s.t.Fatalf("the loop %s has no lag", loop)
	return 0
}

// storedChanges counts the rows that the database still has.
func storedChanges(t *testing.T, db backend.Backend) int {
	t.Helper()
	changes, err := db.History(patient(t), backend.KeyRange{}, 0, 1<<62)
	must(t, err)
	return len(changes)
}

func incompressible(bytes int) []byte {
	value := make([]byte, bytes)
	rand.Read(value)
	return value
}

// readiness returns what /readyz says.
func readiness(t *testing.T, p *storetest.Process) string {
	t.Helper()
	response, err := (&http.Client{Timeout: storetest.Patience}).Get(p.MetricsURL() + "/readyz")
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	text := strings.TrimSpace(string(body))
	if (response.StatusCode == http.StatusOK) != (text == "ok") {
		t.Errorf("/readyz gave %s with %q", response.Status, text)
	}
	return text
}

func awaitReadiness(t *testing.T, p *storetest.Process, want string) {
	t.Helper()
	eventually(t, "/readyz to say "+want, func() bool { return strings.Contains(readiness(t, p), want) })
}

func expectFailure(t *testing.T, result storetest.Result, want string) {
	t.Helper()
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, want) {
		t.Errorf("want a failure that says %q, got %+v", want, result)
	}
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	result := storetest.Run(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("%q gave %+v", args, result)
	}
	return result.Stdout
}
