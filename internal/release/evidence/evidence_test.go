package evidence

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/records"
)

// filledWith returns the most that Investigate can, with one text in every place.
func filledWith(text string) records.Evidence {
	key := manifest.NewKey(manifest.Pod, strings.Repeat("n", 63), strings.Repeat("p", 253))
	event := records.Event{Type: "Warning", Reason: text, Object: "Pod/" + key.Name, Message: text}
	return records.Evidence{
		Object: key, Detail: text, Pod: &records.ObjectHealth{Key: key, Detail: text}, Gaps: []string{text, text},
		Events: slices.Repeat([]records.Event{event}, maxEvents),
		Log:    &records.Log{Container: "main", Lines: slices.Repeat([]string{text}, logLines)},
	}
}

func TestStoredEvidenceIsBounded(t *testing.T) {
	// JSON spends six bytes on each of the last two.
	for _, character := range []string{"a", "é", "<", "\x1b"} {
		found := filledWith(strings.Repeat(character, 5000))
		shorten(&found)
		if size := storedSize(&found); size > maxStoredBytes {
			t.Errorf("%q: it takes %d bytes", character, size)
		}
		if last := found.Log.Lines[logLines-1]; !strings.HasPrefix(last, character) || !utf8.ValidString(last) {
			t.Errorf("%q: the last line is %q", character, last)
		}
	}
}

func TestOnlyTheLongestTextsAreCut(t *testing.T) {
	const cause = "container main is in ImagePullBackOff"
	found := records.Evidence{Detail: cause, Log: &records.Log{Lines: []string{strings.Repeat("x", 9000), "no such column"}}}
	shorten(&found)
	lines := found.Log.Lines
	if found.Detail != cause || !strings.HasSuffix(lines[0], "x [...]") || lines[1] != "no such column" {
		t.Errorf("got %q and %q", found.Detail, lines)
	}
}

func TestEveryTextIsRedacted(t *testing.T) {
	var secrets redact.Redactor
	secrets.Add("hunter2-hunter2")
	secrets.Add("two\nrows")
	found := filledWith("login hunter2-hunter2")
	found.Log.Lines = []string{"login hunter2-hunter2", "two", "rows"}
	clean, want := Redact(found, &secrets), "login "+redact.Mark
	event := clean.Events[0]
	for _, text := range []string{clean.Detail, clean.Pod.Detail, clean.Gaps[1], event.Reason, event.Message} {
		if text != want {
			t.Errorf("got %q", text)
		}
	}
	if !slices.Equal(clean.Log.Lines, []string{want, redact.Mark}) {
		t.Errorf("the log is %q", clean.Log.Lines)
	}
}
