package render

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAnotherChildReadsTheCRDsOfAnAlias(t *testing.T) {
	const aliased = "{name: db, version: 1.0.0, alias: main}"
	request := requestFor(files{
		"Chart.yaml":             "{apiVersion: v2, name: top, version: 1.0.0, dependencies: [" + aliased + "]}",
		"crds/empty.yaml":        "",
		"charts/db/Chart.yaml":   "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/crds/db.yaml": "# db",
	})
	listed := mustRender(t, newPool(t, Options{}), request).CRDs
	got, err := newPool(t, Options{}).ReadCRDs(t.Context(), request.Chart, listed)
	want := []File{{"top/crds/empty.yaml", []byte{}}, {"top/charts/main/crds/db.yaml", []byte("# db")}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestTheOutputLimitCoversWhatFollowsAnOutcome(t *testing.T) {
	pool, half := newPool(t, Options{OutputBytes: 1 << 20}), "# "+strings.Repeat("x", 600<<10)
	request := requestFor(files{"crds/a.yaml": half, "crds/b.yaml": half + "b"})
	_, err := pool.Render(t.Context(), request)
	wantPermanent(t, err, ReasonLimitExceeded, "more than 1 MiB")

	request.OutputOnly = true
	listed := mustRender(t, pool, request).CRDs
	if _, err := pool.ReadCRDs(t.Context(), request.Chart, listed[:1]); err != nil {
		t.Error(err)
	}
	_, err = pool.ReadCRDs(t.Context(), request.Chart, listed)
	wantPermanent(t, err, ReasonLimitExceeded, "more than 1 MiB")

	_, err = pool.Render(t.Context(), requestFor(files{"templates/a.yaml": half + "\na: b"}))
	wantPermanent(t, err, ReasonLimitExceeded, "more than 1 MiB")
}
