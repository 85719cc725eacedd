package yamlslip

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

// In these texts, _ is a no-break space.
var cases = map[string]string{
	"a:\n\tb: 1\n":                      "line 2 is indented with a tab",
	"a:\n    b: 1\n\tc: 2\n":            "line 3 is indented with a tab",
	"a: 1\r\n---\r\nb:\r\n  \t- c\r\n":  "line 4 is indented with a tab",
	"a: |\n  all:\n  \tcc\nb:\n\tc: 1":  "line 5 is indented with a tab",
	"```yaml\na: 1\n```\n":              "line 1 is a Markdown fence",
	"\ufeffa: 1\nb: 2\n```":             "line 3 is a Markdown fence",
	"~~~\na: 1\n~~~\n":                  "line 1 is a Markdown fence",
	"Use this:\n\n```yaml\na: 1\n```\n": "line 3 is a Markdown fence",
	"a: 1\nb:_2\nc: 3\n":                "line 2 has a no-break space",
	"a:_1\nb: 2\n":                      "line 1 has a no-break space",
	"a:\n__b: 1\n":                      "line 2 has a no-break space",
	"a:\n  b: 1\n _c: 2\n":              "line 3 has a no-break space",
	"a: 1\nb: false_\n":                 "line 2 has a no-break space",
	"a:\n  b:_1\n":                      "line 2 has a no-break space",
	"a:\n  -_x\n  -_y\n":                "line 2 has a no-break space",

	"a: |\n  ```\n  _x:_y\n  \tcc\n":     "",
	"a: 10_km\nb: Note:_x\nc:\n- '_x'\n": "",
	"{\n\t\"a\": \"_\\/\"\n}":            "",
	"a: |\n  all:\n  \tcc\n\n\n\nb: [\n": "",
	"a: b: c\n":                          "",
}

func TestSlips(t *testing.T) {
	for text, want := range cases {
		got := ""
		if slip := Find([]byte(strings.ReplaceAll(text, "_", "\u00a0"))); slip != nil {
			got = slip.Error()
		}
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// A slip is on a line that has what it names, and valid text without a no-break space has none.
func FuzzFind(f *testing.F) {
	for text := range cases {
		f.Add(strings.ReplaceAll(text, "_", "\u00a0"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		slip, found := errors.AsType[*Slip](Explain([]byte(text), errors.ErrUnsupported))
		if !found || !utf8.ValidString(text) || strings.ContainsAny(text, "\r\u0085\u2028\u2029\ufeff") {
			return
		}
		signs := map[string]string{"is a M": "`~", "is ind": "\t", "has a ": noBreakSpaces}[slip.Cause[:6]]
		_, err := decode([]byte(text))
		if !strings.ContainsAny(text, signs) || err == nil && signs != noBreakSpaces ||
			err != nil && !strings.ContainsAny(strings.Split(text, "\n")[slip.Line-1], signs) {
			t.Fatalf("%v, where the parser says %v", slip, err)
		}
	})
}
