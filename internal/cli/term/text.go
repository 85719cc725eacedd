// Package term prints for people: in colour on a terminal, in aligned columns,
// and without letting text from a cluster steer the terminal.
package term

import (
	"strconv"
	"strings"
	"unicode"
)

// Line makes untrusted text one harmless line, for a table or a sentence.
func Line(text string) string {
	separates := func(r rune) bool { return unicode.IsSpace(r) || isControl(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), separates), " ")
}

// Text keeps the lines and indentation of untrusted text, such as a log or a
// diff, and spells out the characters that a terminal would obey.
func Text(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if isControl(r) && r != '\n' && r != '\t' {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// isControl reports whether a character can move the cursor or reorder what is shown.
func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// Quote makes text one word of a shell command.
func Quote(word string) string {
	special := func(r rune) bool {
		return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=,@+", r))
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
