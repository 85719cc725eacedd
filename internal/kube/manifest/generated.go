package manifest

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// A derived name looks like one that the API server generates. Of its five last characters, the
// first tells apart the objects that share a prefix, and the others follow from a seed.
const (
	maxPrefixLength = 58
	seededLength    = 4
	nameAlphabet    = "bcdfghjklmnpqrstvwxz2456789"
)

// Namer names the objects of one revision that have only a generateName. A name that the API
// server chose would be lost in a crash, whereas any process derives the same one. The zero Namer is ready.
type Namer struct {
	counts map[Key]int
	taken  map[Key]bool
}

// Named returns a copy of an object with a name that follows from seed. The stored records rely on how.
func (n *Namer) Named(object *Object, seed string) *Object {
	if n.counts == nil {
		n.counts, n.taken = map[Key]int{}, map[Key]bool{}
	}
	series := KeyOf(object)
	series.Name = prefixOf(object)
	ordinal, key := n.counts[series], series
	for try := 0; try == 0 || n.taken[key]; try++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d", seed, ordinal, try))
		suffix := []byte{nameAlphabet[ordinal%len(nameAlphabet)]}
		for _, b := range sum[:seededLength] {
			suffix = append(suffix, nameAlphabet[int(b)%len(nameAlphabet)])
		}
		key.Name = series.Name + string(suffix)
	}
	n.counts[series], n.taken[key] = ordinal+1, true
	named := object.DeepCopy()
	named.SetName(key.Name)
	return named
}

func prefixOf(object *Object) string {
	prefix := object.GetGenerateName()
	return prefix[:min(len(prefix), maxPrefixLength)]
}

// Stem returns the part of an object's name that is the same for any seed: all of it, unless it was derived.
func Stem(object *Object) string {
	name, prefix := object.GetName(), prefixOf(object)
	if prefix == "" || len(name) != len(prefix)+1+seededLength || !strings.HasPrefix(name, prefix) {
		return name
	}
	return name[:len(name)-seededLength]
}
