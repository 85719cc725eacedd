// Package conformance runs the API server's own storage suite,
// k8s.io/apiserver/pkg/storage/testing, against the datastore.
package conformance

import (
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	gatetesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/klog/v2"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
)

func TestMain(m *testing.M) {
	// The suite provokes errors on purpose, and the storage layer logs each one.
	klog.SetLogger(logr.Discard())
	defer pgserver.CloseShared()
	defer mysqlserver.CloseShared()
	m.Run()
}

// Feature gates are global, so each setting has a top-level test, and those run one after another.

func TestDefaults(t *testing.T) {
	runAll(t, slices.Concat(writeChecks(), listChecks(), watchChecks(), watchListChecks()), everyDatabase...)
}

// API servers before 1.37 list with Range alone.
func TestWithoutRangeStream(t *testing.T) {
	disable(t, features.EtcdRangeStream)
	runAll(t, slices.Concat(listChecks(), watchListChecks()), everyDatabase...)
}

func TestWithoutUnsafeDeletion(t *testing.T) {
	disable(t, features.AllowUnsafeMalformedObjectDeletion)
	runAll(t, firstErrorChecks(), everyDatabase...)
}

func TestThroughPgBouncer(t *testing.T) {
	runAll(t, bouncerChecks(t), bouncedDatabase)
}

func disable(t *testing.T, gate featuregate.Feature) {
	gatetesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, gate, false)
}

// runAll runs each check on an empty store in each kind of database.
func runAll(t *testing.T, checks []check, databases ...database) {
	for _, check := range checks {
		for _, database := range databases {
			t.Run(database.name+"/"+check.name(), func(t *testing.T) {
				if !check.serial {
					t.Parallel()
				}
				check.run(t, newFixture(t, serve(t, database)))
			})
		}
	}
}
