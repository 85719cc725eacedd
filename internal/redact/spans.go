package redact

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// Span is the bytes of a line from its first number up to its second.
type Span [2]int

// cover says of each byte of a text whether it is hidden.
type cover []bool

func (c cover) hide(start, end int) {
	for i := max(start, 0); i < min(end, len(c)); i++ {
		c[i] = true
	}
}

// apply replaces each run of hidden bytes.
func (c cover) apply(text string, mark func(hidden string) string) string {
	var result strings.Builder
	for start, end := 0, 0; start < len(text); start = end {
		for end < len(text) && c[end] == c[start] {
			end++
		}
		if c[start] {
			result.WriteString(mark(text[start:end]))
		} else {
			result.WriteString(text[start:end])
		}
	}
	return result.String()
}

func plainMark(string) string { return Mark }

var token = regexp.MustCompile(`\S+`)

// differences returns where a line is not as the other. It compares by position, since
// a search for what they have in common would find words that are equal by chance.
func differences(text, other string) []Span {
	if text == other {
		return nil
	}
	tokens, others := token.FindAllStringIndex(text, -1), token.FindAllString(other, -1)
	if len(tokens) != len(others) {
		return []Span{middle(text, other, 0)}
	}
	var spans []Span
	for i, at := range tokens {
		if mine := text[at[0]:at[1]]; mine != others[i] {
			spans = append(spans, middle(mine, others[i], at[0]))
		}
	}
	return spans
}

// middle returns the whole words between what two texts share at their start and at their end.
func middle(text, other string, offset int) Span {
	start, shared := 0, 0
	for start < min(len(text), len(other)) && text[start] == other[start] {
		start++
	}
	for shared < min(len(text), len(other))-start && text[len(text)-1-shared] == other[len(other)-1-shared] {
		shared++
	}
	end := len(text) - shared
	for start > 0 && continuesWord(text[start-1]) {
		start--
	}
	for end < len(text) && continuesWord(text[end]) {
		end++
	}
	return Span{offset + start, offset + end}
}

// continuesWord includes the signs that encodings put between letters.
func continuesWord(b byte) bool {
	return b >= utf8.RuneSelf || inWord(rune(b)) || b == '%' || b == '+' || b == '\\'
}

// Differing returns text with Mark wherever other, which was made from stand-ins, is not the same.
func Differing(text, other string) string {
	hidden := make(cover, len(text))
	for _, span := range differences(text, other) {
		hidden.hide(span[0], span[1])
	}
	return hidden.apply(text, plainMark)
}

// pieces returns what to look for in a message that may quote a line. Short spans are
// in any text by chance, so they are taken with their neighbours, or else with the whole line.
func pieces(text string, spans []Span) []string {
	var found []string
	for first, last := 0, 0; first < len(spans); first = last + 1 {
		hasShort := false
		for last = first; ; last++ {
			if piece := text[spans[last][0]:spans[last][1]]; len(piece) >= wholeWordSecret {
				found = append(found, piece)
			} else {
				hasShort = true
			}
			if last+1 == len(spans) || spans[last+1][0] != spans[last][1]+1 {
				break
			}
		}
		if run := text[spans[first][0]:spans[last][1]]; hasShort && len(run) >= shortSecret {
			found = append(found, run)
		} else if hasShort && run != "" {
			found = append(found, strings.TrimSpace(text))
		}
	}
	return found
}
