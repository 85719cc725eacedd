package term

import (
	"io"
	"os"

	xterm "golang.org/x/term"
)

// Color is a way to show text. The zero Color leaves it plain.
type Color string

// The colours, as parameters of the terminal's SGR sequence.
const (
	Bold   Color = "1"
	Dim    Color = "2"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Cyan   Color = "36"
)

// Style says whether an output shows colour. The zero Style shows none.
type Style struct{ colored bool }

// For returns the style of an output: in colour if it is a terminal, unless NO_COLOR or TERM says otherwise.
func For(out io.Writer) Style {
	return Style{colored: IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a person is likely to read an output as it is written.
func IsTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && xterm.IsTerminal(int(file.Fd()))
}

// Paint colours text, which must already be safe.
func (s Style) Paint(color Color, text string) string {
	if !s.colored || color == "" || text == "" {
		return text
	}
	return "\x1b[" + string(color) + "m" + text + "\x1b[0m"
}
