package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestEachSpellingOfASecretIsHidden(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z][A-Z0-9"\\<é\n]{7,30}`).Draw(t, "secret")
		asJSON, _ := json.Marshal(secret)
		var redactor Redactor
		redactor.AddObject(map[string]any{
			"kind": "Secret", "data": map[string]any{"k": base64.StdEncoding.EncodeToString([]byte(secret))},
		})
		for text, want := range map[string]string{
			"got" + secret + "here": "got" + Mark + "here", fmt.Sprintf("%q", secret): `"` + Mark + `"`,
			string(asJSON): `"` + Mark + `"`, base64.StdEncoding.EncodeToString([]byte(secret)): Mark,
		} {
			if got := redactor.Text(text); got != want {
				t.Fatalf("%q: got %q", text, got)
			}
		}
	})
}

func TestASecretThatYAMLHasFoldedIsHidden(t *testing.T) {
	var redactor Redactor
	redactor.Add("it's one (long) phrase")
	if got := redactor.Text("a: 'it''s one\n  (long) phrase'\nb: one"); got != "a: '[redacted]'\nb: one" {
		t.Error(got)
	}
}

func TestShortSecretsAreHiddenWithoutRuiningTheMessage(t *testing.T) {
	var redactor Redactor
	redactor.Allow("guestbook")
	redactor.AddValues(map[string]any{"a": []any{"1", "port", "guestbook", 1234567.0}, "b": "abcdefgh", "c": "efghijkl"})
	for text, want := range map[string]string{
		`revision 1: invalid value "1"`: `revision 1: invalid value "[redacted]"`,
		"unsupported port":              "unsupported [redacted]",
		"release guestbook":             "release guestbook",
		"1234567 or 1.234567e+06":       "[redacted] or [redacted]",
		"<abcdefghijkl>":                "<[redacted]>",
	} {
		if got := redactor.Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASecretThatIsAddedAfterASearchIsHidden(t *testing.T) {
	var redactor Redactor
	redactor.Add("first-secret")
	redactor.Text("anything")
	redactor.Add("second-secret")
	if got := redactor.Text("first-secret, second-secret"); got != Mark+", "+Mark {
		t.Error(got)
	}
}
