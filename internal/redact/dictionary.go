package redact

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// dictionary finds which of many words are in a text, in a time that hardly depends on their number.
// A release can have thousands of secrets, and as many objects to search for them.
type dictionary[T any] struct {
	meanings map[string][]T
	sorted   []string
	// starts has a bit for each two bytes that a word can begin with, which rules out most places at once.
	starts [256][4]uint64
}

func newDictionary[T any](meanings map[string][]T) *dictionary[T] {
	delete(meanings, "")
	d := &dictionary[T]{meanings: meanings, sorted: slices.Sorted(maps.Keys(meanings))}
	for _, word := range d.sorted {
		if len(word) == 1 {
			d.starts[word[0]] = [4]uint64{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}
		} else {
			d.starts[word[0]][word[1]/64] |= 1 << (word[1] % 64)
		}
	}
	return d
}

// in returns the meanings of the words that occur in text, each once.
func (d *dictionary[T]) in(text string) (found []T) {
	seen := map[int]bool{}
	for i := range len(text) {
		if second := text[min(i+1, len(text)-1)]; d.starts[text[i]][second/64]&(1<<(second%64)) == 0 {
			continue
		}
		// The last word up to rest is the longest that starts it, or else shares with it all that any other does.
		for rest := text[i:]; rest != ""; {
			n, exact := slices.BinarySearch(d.sorted, rest)
			if !exact {
				if n--; n < 0 {
					break
				}
			}
			word := d.sorted[n]
			if strings.HasPrefix(rest, word) && !seen[n] {
				seen[n], found = true, append(found, d.meanings[word]...)
			}
			shared := 0
			for shared < min(len(rest), len(word)-1) && rest[shared] == word[shared] {
				shared++
			}
			rest = rest[:shared]
		}
	}
	return found
}
