package k3s

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/strvals"
)

// Helm reads a text of spec.set as one value, with one level of backslashes less.
func FuzzSetString(f *testing.F) {
	f.Add(`a,b\,c\\,d=e.f[0]`)
	backslash := regexp.MustCompile(`(?s)\\(.?)`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, "{") || !utf8.ValidString(text) {
			return // It is a list, or cannot be in an object.
		}
		got, err := strvals.ParseString("key=" + escapeCommas(text))
		if want := backslash.ReplaceAllString(text, "$1"); err != nil || len(got) != 1 || got["key"] != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
