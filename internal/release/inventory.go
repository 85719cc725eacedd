package release

import (
	"encoding/json"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const inventoryFormat = 1

// Inventory lists the objects that a release may have in the cluster. It is
// kept on the declaration, because Helm's records die with their namespace. It
// is only a list of candidates: each is checked for ownership before it is deleted.
type Inventory struct {
	// entries are "KIND.GROUP/NAMESPACE/NAME", sorted. The namespace is the chart's
	// own text, so that an entry does not depend on what the cluster serves.
	entries []string
	// kept lists, in the same form but each in its namespace, those that the gate has held back.
	kept   []string
	stored bool
}

type storedInventory struct {
	Format  int      `json:"format"`
	Objects []string `json:"objects"`
	Kept    []string `json:"kept,omitempty"`
}

// ParseInventory reads an inventory's text. What it cannot read counts as missing, and is rebuilt from the records.
func ParseInventory(text string) Inventory {
	var stored storedInventory
	if json.Unmarshal([]byte(text), &stored) != nil || stored.Format != inventoryFormat {
		return Inventory{}
	}
	return newInventory(stored.Objects, stored.Kept)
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
	text, _ := json.Marshal(storedInventory{Format: inventoryFormat, Objects: i.entries, Kept: i.kept}) // It holds only text.
	return string(text)
}

// Stored tells an empty inventory from a missing one.
func (i Inventory) Stored() bool { return i.stored }

// Digest covers the objects, and not what is kept.
func (i Inventory) Digest() records.Digest { return records.DigestOf(i.entries...) }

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
	return newInventory(append([]string{}, i.entries...), kept)
}

// Kept lists the objects that were due for deletion, and held data. Some may have gone since.
func (i Inventory) Kept() (keys []manifest.Key) {
	for _, object := range i.KeptObjects() {
		keys = append(keys, manifest.KeyOf(object))
	}
	return keys
}

// Objects returns the listed objects, with nothing but their kinds and names.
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
