package values

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestParseReadsFilesAsPeopleSaveThem(t *testing.T) {
	const file = "# settings\na:\n  b: é\n  c: 1\n---\na:\n  c: null\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	want := Values{"a": Values{"b": "é", "c": nil}}
	for _, text := range []string{
		file, "\ufeff" + file, strings.ReplaceAll(file, "\n", "\r\n"), strings.TrimSpace(file), "---\n" + file + "---\n", utf16,
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, empty := range []string{"", "# nothing", "null", "{}"} {
		if got, err := Parse([]byte(empty)); err != nil || got == nil || len(got) > 0 {
			t.Errorf("%q: got %v, %v", empty, got, err)
		}
	}
}

func TestParseErrorsNeverQuoteTheText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"hunter2", ": ", "\n", "  ", "- ", "*", "&", "!!int ", "!", "[", "]", "{", "}", "\"", "'", "--- ", "? ", "<<: ", "%",
		"\t", "|", "\\",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 12).Draw(t, "pieces"), "")
		if _, err := Parse([]byte(text)); err != nil && strings.Contains(err.Error(), "hunter") {
			t.Fatalf("%q: %v", text, err)
		}
	})
}

func TestAtPlacesTextUnderAnyKeys(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, `.`, `\.`, `[`, `\[`)
	rapid.Check(t, func(t *rapid.T) {
		keys, text := rapid.SliceOfN(rapid.StringMatching(`[a.\\\[,= é]{1,5}`), 1, 4).Draw(t,
			"keys"), rapid.String().Draw(t, "text")
		var escaped []string
		for _, key := range keys {
			escaped = append(escaped, escape.Replace(key))
		}
		tree, err := At(strings.Join(escaped, "."), text)
		if err != nil {
			t.Fatal(err)
		}
		var found any = tree
		for _, key := range keys {
			found = found.(Values)[key]
		}
		if found != text {
			t.Fatalf("got %v", tree)
		}
	})
	for _, path := range []string{"", "a..b", "a.", `a\`, "a[0]"} {
		if _, err := At(path, "x"); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

func TestJSONReadsAsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Values{rapid.String().Draw(t, "key"): rapid.String().Draw(t, "text"), "number": rapid.Float64().Draw(t, "number")}
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %v, %v", text, got, err)
		}
	})
}

func TestASlipIsNamed(t *testing.T) {
	for text, cause := range map[string]string{
		"a:\n\tb: 1": "line 2 is indented with a tab", "a:\n\u00a0\u00a0b: 1": "line 2 has a no-break space",
		"```yaml\na: 1\n```": "line 1 is a Markdown fence",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
