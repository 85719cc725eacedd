package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

func TestEdgesOfAWindow(t *testing.T) {
	nights := fleetv1.ScheduleSpec{Schedule: "0 0 3 * * *", Duration: "1h", Location: "Europe/Paris"}
	for _, test := range []struct {
		now  string
		spec fleetv1.ScheduleSpec
		want string
	}{
		{"01:59:59", nights, "opens 01-10 02:00, closes 01-01 00:00"},
		{"02:00:00", nights, "opens 01-11 02:00, closes 01-10 03:00"},
		{"02:59:59", nights, "opens 01-11 02:00, closes 01-10 03:00"},
		{"03:00:00", nights, "opens 01-11 02:00, closes 01-01 00:00"},
		{"02:00:00", fleetv1.ScheduleSpec{Schedule: "0 0 3 * * * 2020", Duration: "1h"}, "opens 01-01 00:00, closes 01-01 00:00"},
		{"02:00:00", fleetv1.ScheduleSpec{Schedule: "0 3 * * *", Duration: "1h"}, "spec.schedule"},
		{"02:00:00", fleetv1.ScheduleSpec{Schedule: nights.Schedule}, "spec.duration"},
		{"02:00:00", fleetv1.ScheduleSpec{Schedule: nights.Schedule, Duration: "1h", Location: "Paris"}, "spec.location"},
	} {
		now, _ := time.Parse(time.DateTime, "2026-01-10 "+test.now)
		opens, closes, err := edgesOf(test.spec, now)
		got := fmt.Sprintf("opens %s, closes %s", opens.UTC().Format("01-02 15:04"), closes.UTC().Format("01-02 15:04"))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%+v at %s: got %s, want %s", test.spec, test.now, got, test.want)
		}
	}
}
