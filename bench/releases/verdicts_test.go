package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"pawl.dev/pawl/bench/internal/meter"
)

// took makes the phases of ten releases from their seconds. They cost 12, 13 and 14 requests each.
func took(seconds ...int) (all phases) {
	for i, s := range seconds {
		all = append(all, phase{
			verb: []verb{install, upgrade, uninstall}[i], operations: 10,
			took: time.Duration(s) * time.Second, requests: meter.Requests{Writes: 120 + 10*i},
		})
	}
	return all
}

func TestRatiosPairRoundsAndLeaveOutWhoHasNotRun(t *testing.T) {
	// The machine is at half its speed in the second round.
	got := measures{
		pawlName:  {took(8, 7, 5), took(16, 12, 12), took(9, 9, 4)},
		floorName: {took(6, 4, 2), took(12, 8, 4), took(6, 4, 2)},
		fluxName:  {took(100, 100, 10)},
	}.verdicts()
	want := []verdict{
		{"Install plus upgrade, to the floor", "1.50x (from 1.40x to 1.80x)", "at most 1.6x", true},
		{"Uninstall, to the floor", "2.50x (from 2.00x to 3.00x)", "at most 2x", false},
		{"Install plus upgrade, to Flux", "0.09x (from 0.07x to 0.14x)", "at most 0.1x", true},
		figure("Uninstall, to Flux", "0.50x (from 0.40x to 1.20x)"),
		{"Requests for an install", "12.00", "at most 13", true},
		{"Requests for an upgrade", "13.00", "at most 13", true},
		{"Requests for an uninstall", "14.00", "at most 13", false},
		{"CPU for an upgrade", "0.0 ms", "at most 15 ms", true},
		{"Peak memory", "0 MiB", "at most 100 MiB", true},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(verdict{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestGrowthIsHeldAgainstTheFloorsOwn(t *testing.T) {
	floor := growth{took(3, 2, 9), took(35, 25)}
	for want, own := range map[verdict]growth{
		{"Pawl's growth, to the floor's", "1.04x", "at most 1.05x", true}:  {took(6, 4, 9), took(70, 55)},
		{"Pawl's growth, to the floor's", "1.08x", "at most 1.05x", false}: {took(6, 4, 9), took(70, 60)},
	} {
		if got := own.against(floor)[1]; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
