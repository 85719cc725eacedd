package values

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
)

func FuzzParse(f *testing.F) {
	f.Add("a: {b: [1, 2.5, no, ~]}\n---\na:\n  c: |\n    text\n")
	f.Add(`{"a": {"b": 1e3, "c": "\u00e9"}, "a": [12345678901234567890, -0]}`)
	f.Add("\ufeffa: &x 1\r\nb: *x\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		want, wantErr := loader.LoadValues(strings.NewReader(text))
		got, err := Parse([]byte(text))
		// YAML folds some characters that JSON keeps, and Helm reads other encodings only in part.
		if wantErr != nil || !utf8.ValidString(text) || strings.ContainsAny(text, "\u0085\u2028\u2029\u00a0\u2007\u202f") ||
			strings.Contains(text[min(len(text), 1):], "\ufeff") {
			return
		}
		if err != nil || !reflect.DeepEqual(AsStored(got), AsStored(want)) {
			t.Fatalf("got %#v, %v; Helm reads %#v", got, err, want)
		}
	})
}

func FuzzTargetPath(f *testing.F) {
	f.Add(`auth.pass\.word.\\`)
	f.Add(`a[0]..`)
	f.Fuzz(func(t *testing.T, path string) {
		got, err := At(path, "x")
		if err != nil || strings.ContainsAny(path, ",=") {
			return
		}
		if want, err := strvals.ParseString(path + "=x"); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v; --set-string gives %#v", got, want)
		}
	})
}

// Lines are so many --set flags.
func FuzzAssignLines(f *testing.F) {
	f.Add("a.b=1,c={x,y}", `a.d[1].e=\,null`)
	f.Add("a=1", "a.b=2")
	f.Fuzz(func(t *testing.T, first, second string) {
		if both := first + second; strings.ContainsAny(both, "\r\n\ufeff") || !utf8.ValidString(first) || !utf8.ValidString(second) {
			return
		}
		got, want := Values{}, Values{}
		err := AssignLines(got, []byte("\ufeff"+first+"\r\n\r\n "+second+"\n"))
		wantErr := strvals.ParseInto(strings.TrimSpace(first), want)
		if wantErr == nil {
			wantErr = strvals.ParseInto(strings.TrimSpace(second), want)
		}
		gotText, _ := json.Marshal(got)
		wantText, _ := json.Marshal(want)
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(gotText, wantText) {
			t.Fatalf("got %s, %v; Helm gives %s, %v", gotText, err, wantText, wantErr)
		}
	})
}
