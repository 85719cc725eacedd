package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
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

// keyPair has the fields that templates read from a generated certificate.
type keyPair struct{ Cert, Key string }

// repeatableFunctions replaces each function whose output varies with one that
// follows from its arguments alone. The output is fit only for comparing.
func repeatableFunctions() template.FuncMap {
	standIn := func(arguments ...any) string {
		return fmt.Sprintf("x%x", sha256.Sum256(fmt.Appendf(nil, "%#v", arguments)))
	}
	functions := clockFunctions(func() time.Time { return time.Unix(2e9, 0).UTC() })
	inZone := functions["dateInZone"].(func(string, any, string) string)
	maps.Copy(functions, template.FuncMap{
		"date":     func(layout string, date any) string { return inZone(layout, date, "UTC") },
		"htmlDate": func(date any) string { return inZone(time.DateOnly, date, "UTC") },
		"randInt":  func(low, high int) int { return low + (high-low)/2 },
		"uuidv4":   func() string { return "aaaaaaaa-aaaa-4aaa-aaaa-aaaaaaaaaaaa" },
		"keys":     sortedKeys,
		"values":   sortedValues,
		"shuffle":  func(text string) string { return text },
	})
	letters := map[string]string{"randAlphaNum": "a", "randAlpha": "b", "randAscii": "c", "randNumeric": "1", "randBytes": "AAAA"}
	for name, letter := range letters {
		functions[name] = func(count int) string { return strings.Repeat(letter, max(count, 0)) }
	}
	for _, name := range []string{"bcrypt", "htpasswd", "encryptAES", "genPrivateKey"} {
		functions[name] = standIn
	}
	for _, name := range []string{
		"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey",
		"genSignedCert", "genSignedCertWithKey", "buildCustomCert",
	} {
		functions[name] = func(arguments ...any) keyPair {
			return keyPair{Cert: standIn(name, arguments), Key: standIn(arguments, name)}
		}
	}
	return functions
}

// sortedKeys and sortedValues replace Sprig's keys and values, which follow the order of map iteration.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
