// Package charts runs small charts that were reduced from public bug reports. Each file in testdata is a
// testscript: its comment names the report, its commands are in commands_test.go, and its files are the chart.
//
// PAWL_INSTALLER=helm3 or helm4 has that program take the steps in Pawl's place, to see what it does.
package charts

import (
	"cmp"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestReports(t *testing.T) {
	hub := h.New(t)
	hub.StartController()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Cmds: commands(), RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			e := h.New(env.T().(testing.TB))
			// The controller caches charts by their address, so no script may get the port of one that has ended.
			e.Repo = sourcetest.NewRepository(t)
			declared := *hub
			declared.T, declared.Repo = e.T, e.Repo
			env.Values[scriptKey{}] = &script{
				Env: e, hub: &declared, installer: cmp.Or(os.Getenv("PAWL_INSTALLER"), "pawl"),
				spec: map[string]any{"releaseName": h.ChartName},
			}
			group := e.Namespace + ".test"
			env.Setenv("NS", e.Namespace)
			env.Setenv("GROUP", group)
			env.Setenv("CRD", h.CRD(group, "v1", "size"))
			return nil
		},
	})
}
