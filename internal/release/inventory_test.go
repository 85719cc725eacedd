package release

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

func TestInventoryOfFormat1Opens(t *testing.T) {
	const stored = `{"format":1,"objects":["ClusterRole.rbac.authorization.k8s.io//system:web","ConfigMap/other/settings"]}`
	inventory := ParseInventory(stored)
	want := []manifest.Key{
		{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "system:web"},
		{Kind: "ConfigMap", Namespace: "other", Name: "settings"},
	}
	if got := sortedKeys(inventory.Objects()); !slices.Equal(got, []manifest.Key{want[1], want[0]}) || inventory.String() != stored {
		t.Errorf("got %v and %s", got, inventory)
	}
}

func sortedKeys(objects []*manifest.Object) []manifest.Key {
	var keys []manifest.Key
	for _, object := range objects {
		keys = append(keys, manifest.KeyOf(object))
	}
	slices.SortFunc(keys, manifest.Key.Compare)
	return slices.Compact(keys)
}

func TestInventorySurvivesItsText(t *testing.T) {
	object := rapid.Custom(func(t *rapid.T) *manifest.Object {
		group := rapid.StringMatching(`([a-z]{1,3}(\.[a-z]{1,3}){0,2})?`).Draw(t, "group")
		key := manifest.Key{Group: group, Kind: rapid.StringMatching(`[A-Z][a-z]{0,4}`).Draw(t, "kind")}
		made := &manifest.Object{}
		made.SetGroupVersionKind(key.GroupKind().WithVersion("v1"))
		made.SetNamespace(rapid.StringMatching(`[a-z-]{0,4}`).Draw(t, "namespace"))
		made.SetName(rapid.StringN(1, 8, -1).Draw(t, "name"))
		return made
	})
	rapid.Check(t, func(t *rapid.T) {
		objects := rapid.SliceOf(object).Draw(t, "objects")
		reread := ParseInventory(InventoryOf(objects).String())
		if got, want := sortedKeys(reread.Objects()), sortedKeys(objects); !reread.stored || !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if ParseInventory(rapid.String().Draw(t, "damaged")).stored {
			t.Fatal("damaged text counts as an inventory")
		}
	})
}

func TestInventoryFitsInAnAnnotationWhateverItsNames(t *testing.T) {
	numbered := func(count int, name func(i int) string) (objects []*manifest.Object) {
		for i := range count {
			objects = append(objects, objectsOf([]string{"ConfigMap//" + name(i)})...)
		}
		return append(objects, objectsOf([]string{"Deployment.apps//web"})...)
	}
	long := InventoryOf(numbered(6000, func(i int) string { return fmt.Sprint(strings.Repeat("a", 240), i) }))
	if reread := ParseInventory(long.String()); len(reread.Objects()) != 6001 || reread.Digest() != long.Digest() {
		t.Errorf("got %d of the objects with long names", len(reread.Objects()))
	}
	// Two revisions at the limit, with names that do not compress.
	random := InventoryOf(numbered(20_000, func(i int) string { return string(records.DigestOf(fmt.Sprint(i))) }))
	text := random.Keeping(sortedKeys(random.Objects())).String()
	reread := ParseInventory(text)
	if len(text) > 200<<10 || len(reread.Objects()) != 1 || len(reread.Kept()) == 0 ||
		reread.Keeping(nil).Digest() != random.Digest() {
		t.Errorf("got %d bytes, with %d objects by name and %d kept", len(text), len(reread.Objects()), len(reread.Kept()))
	}
}
