package term

import (
	"strings"
	"testing"
)

func TestUntrustedTextCannotSteerATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\n\tb\u009bc\u202ed\xff"
	if got, want := Line(hostile), "a [2J b c d\uFFFD"; got != want {
		t.Errorf("Line: got %q, want %q", got, want)
	}
	if got, want := Text(hostile), `a\x1b[2J\r`+"\n\t"+`b\u009bc\u202ed`+"\uFFFD"; got != want {
		t.Errorf("Text: got %q, want %q", got, want)
	}
}

func TestQuoteMakesOneWord(t *testing.T) {
	for word, want := range map[string]string{"job/web-1": "job/web-1", "": "''", "a b": "'a b'", "$(x)'": `'$(x)'\'''`} {
		if got := Quote(word); got != want {
			t.Errorf("Quote(%q): got %s, want %s", word, got, want)
		}
	}
}

func TestColourDoesNotMoveColumns(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, Style{colored: true})
	table.Row(Cell{"Ready", Green}, Cell{Text: "a"})
	table.Row(Cells("Pending", "b")...)
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	table.Row(Cells("x\ny", "")...)
	table.Row(Cells("z", "c")...)
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "\x1b[32mReady\x1b[0m     a\nPending   b\nx y\nz         c\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
