package redact

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestDictionaryFindsExactlyTheWordsThatOccur(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, meanings := rapid.StringMatching(`[abé]{0,12}`).Draw(t, "text"), map[string][]string{}
		var want []string
		for _, word := range rapid.SliceOfDistinct(rapid.StringMatching(`[abé]{1,4}`), rapid.ID).Draw(t, "words") {
			if meanings[word] = []string{word}; strings.Contains(text, word) {
				want = append(want, word)
			}
		}
		got := newDictionary(meanings).in(text)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
