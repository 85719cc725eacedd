package release

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	inventoryFormat = 1
	// An inventory that takes more than maxInventoryBytes is abridged: of a kind with more than maxNamesOfKind
	// objects it holds only digests, and of the kept objects, which have a label too, as many as fit in maxKeptBytes.
	maxInventoryBytes = 96 << 10
	maxNamesOfKind    = 32
	maxKeptBytes      = 32 << 10
	// entryDigestLength need only tell apart the objects of one kind that have the release's marks.
	entryDigestLength = 8
)

// Inventory lists the objects that a release may have in the cluster. It is
// kept on the declaration, because Helm's records die with their namespace. It
// is only a list of candidates: each is checked for ownership before it is deleted.
type Inventory struct {
	// entries are "KIND.GROUP/NAMESPACE/NAME", sorted. The namespace is the chart's
	// own text, so that an entry does not depend on what the cluster serves. An abridged one is "KIND.GROUP/DIGEST".
	entries []string
	// kept lists, in the same form but each in its namespace, those that the gate has held back.
	kept   []string
	stored bool
	// digest is that of the entries before they were abridged, or "".
	digest records.Digest
}

type storedInventory struct {
	Format  int            `json:"format"`
	Objects []string       `json:"objects"`
	Kept    []string       `json:"kept,omitempty"`
	Digest  records.Digest `json:"digest,omitempty"`
}

// ParseInventory reads an inventory's text. What it cannot read counts as missing, and is rebuilt from the records.
func ParseInventory(text string) Inventory {
	var stored storedInventory
	if records.Unmarshal(text, &stored) != nil || stored.Format != inventoryFormat {
		return Inventory{}
	}
	inventory := newInventory(stored.Objects, stored.Kept)
	inventory.digest = stored.Digest
	return inventory
}

func newInventory(entries, kept []string) Inventory {
	slices.Sort(entries)
	slices.Sort(kept)
	return Inventory{entries: slices.Compact(entries), kept: slices.Compact(kept), stored: true}
}

func entryOf(key manifest.Key) string {
	return key.GroupKind().String() + "/" + key.Namespace + "/" + key.Name
}

// InventoryOf lists objects that have not been placed in a namespace yet.
func InventoryOf(objects []*manifest.Object) Inventory {
	entries := []string{}
	for _, object := range objects {
		if !manifest.HasResourcePolicy(object) {
			entries = append(entries, entryOf(manifest.KeyOf(object)))
		}
	}
	return newInventory(entries, nil)
}

func (i Inventory) String() string {
	stored := storedInventory{inventoryFormat, i.entries, i.kept, i.digest}
	if text := records.Marshal(stored); len(text) <= maxInventoryBytes {
		return text
	}
	counts, entries := map[string]int{}, slices.Clone(i.entries)
	for _, entry := range entries {
		counts[kindOfEntry(entry)]++
	}
	for n, entry := range entries {
		if counts[kindOfEntry(entry)] > maxNamesOfKind {
			entries[n] = abridged(entry)
		}
	}
	slices.Sort(entries)
	stored.Objects, stored.Kept, stored.Digest = slices.Compact(entries), records.Fitting(i.kept, maxKeptBytes), i.Digest()
	return records.Marshal(stored)
}

func kindOfEntry(entry string) string {
	kind, _, _ := strings.Cut(entry, "/")
	return kind
}

func isAbridged(entry string) bool { return strings.Count(entry, "/") == 1 }

func abridged(entry string) string {
	if isAbridged(entry) {
		return entry
	}
	return kindOfEntry(entry) + "/" + string(records.DigestOf(entry)[:entryDigestLength])
}

// Stored tells an empty inventory from a missing one.
func (i Inventory) Stored() bool { return i.stored }

// Digest covers the objects, and not what is kept.
func (i Inventory) Digest() records.Digest { return cmp.Or(i.digest, records.DigestOf(i.entries...)) }

// Whole reports whether the inventory has been stored with the name of each object.
func (i Inventory) Whole() bool { return i.stored && !slices.ContainsFunc(i.entries, isAbridged) }

// With returns the union of two inventories.
func (i Inventory) With(other Inventory) Inventory {
	return newInventory(append(append([]string{}, i.entries...), other.entries...), slices.Concat(i.kept, other.kept))
}

// Keeping returns the inventory with another list of what is kept.
func (i Inventory) Keeping(keys []manifest.Key) Inventory {
	var kept []string
	for _, key := range keys {
		kept = append(kept, entryOf(key))
	}
	keeping := newInventory(append([]string{}, i.entries...), kept)
	keeping.digest = i.digest
	return keeping
}

// Kept lists the objects that were due for deletion, and held data. Some may have gone since.
func (i Inventory) Kept() (keys []manifest.Key) {
	for _, object := range i.KeptObjects() {
		keys = append(keys, manifest.KeyOf(object))
	}
	return keys
}

// Objects returns the objects that are listed by name, with nothing but that and their kinds.
func (i Inventory) Objects() []*manifest.Object { return objectsOf(i.entries) }

// KeptObjects is Objects for what is kept.
func (i Inventory) KeptObjects() []*manifest.Object { return objectsOf(i.kept) }

func objectsOf(entries []string) []*manifest.Object {
	var objects []*manifest.Object
	for _, entry := range entries {
		parts := strings.SplitN(entry, "/", 3)
		if len(parts) != 3 || parts[2] == "" {
			continue
		}
		kind, group, _ := strings.Cut(parts[0], ".")
		object := &manifest.Object{}
		object.SetGroupVersionKind(manifest.Key{Group: group, Kind: kind}.GroupKind().WithVersion(""))
		object.SetNamespace(parts[1])
		object.SetName(parts[2])
		objects = append(objects, object)
	}
	return objects
}

// Inventoried returns all objects of the declaration's inventory. It finds the abridged ones by listing their kinds.
func (v *View) Inventoried(ctx context.Context) ([]*manifest.Object, error) {
	inventory, home := v.Intent.Inventory, v.Intent.Release.Namespace
	var kinds, found []string
	for _, entry := range inventory.entries {
		if isAbridged(entry) {
			kinds = append(kinds, kindOfEntry(entry))
		}
	}
	for _, name := range slices.Compact(kinds) {
		kind := schema.ParseGroupKind(name)
		marked, err := v.Cluster.ListMetadata(ctx, kind.WithVersion(""), "", manifest.OwnedSelector)
		if cluster.IsUnauthorized(err) {
			marked, err = v.Cluster.ListMetadata(ctx, kind.WithVersion(""), home, manifest.OwnedSelector)
		}
		if err != nil && !cluster.IsUnauthorized(err) { // The records know them too, for as long as those last.
			return nil, err
		}
		for _, live := range marked {
			spellings := []string{live.GetNamespace()}
			if spellings[0] == "" || spellings[0] == home {
				spellings = []string{"", home}
			}
			for _, namespace := range spellings {
				entry := entryOf(manifest.NewKey(kind, namespace, live.GetName()))
				if _, listed := slices.BinarySearch(inventory.entries, abridged(entry)); listed {
					found = append(found, entry)
				}
			}
		}
	}
	return append(inventory.Objects(), objectsOf(found)...), nil
}
