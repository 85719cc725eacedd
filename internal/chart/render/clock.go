package render

import (
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// shiftedClockFunctions replaces the template functions that read the clock.
// Those that make certificates are left alone: their output never repeats.
func shiftedClockFunctions(shift time.Duration) template.FuncMap {
	if shift == 0 {
		return template.FuncMap{}
	}
	return clockFunctions(func() time.Time { return time.Now().Add(shift) })
}

func clockFunctions(now func() time.Time) template.FuncMap {
	shift := time.Until(now())
	originals := sprig.TxtFuncMap()
	dateInZone := originals["dateInZone"].(func(string, any, string) string)
	ago := originals["ago"].(func(any) string)
	durationRound := originals["durationRound"].(func(any) string)

	format := func(layout string, date any, zone string) string {
		switch date.(type) {
		case time.Time, *time.Time, int, int32, int64:
			return dateInZone(layout, date, zone)
		}
		// Sprig takes anything else to mean the present.
		return dateInZone(layout, now(), zone)
	}
	// Functions that measure an age get an earlier moment in place of a later present.
	return template.FuncMap{
		"now":            now,
		"dateInZone":     format,
		"date_in_zone":   format,
		"date":           func(layout string, date any) string { return format(layout, date, "Local") },
		"htmlDate":       func(date any) string { return format(time.DateOnly, date, "Local") },
		"htmlDateInZone": func(date any, zone string) string { return format(time.DateOnly, date, zone) },
		"ago": func(date any) string {
			switch moment := date.(type) {
			case time.Time:
				date = moment.Add(-shift)
			case int64:
				date = time.Unix(moment, 0).Add(-shift)
			case int:
				date = time.Unix(int64(moment), 0).Add(-shift)
			}
			return ago(date)
		},
		"durationRound": func(duration any) string {
			if moment, ok := duration.(time.Time); ok {
				duration = moment.Add(-shift)
			}
			return durationRound(duration)
		},
	}
}
