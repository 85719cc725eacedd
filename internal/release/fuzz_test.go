package release

import (
	"maps"
	"slices"
	"testing"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Anyone who may edit a declaration can write its inventory. What is read of it survives being stored again.
func FuzzInventory(f *testing.F) {
	f.Add(`{"format":1,"objects":["Job.batch/a/b","Role.rbac.authorization.k8s.io//x/y","Job.batch/a/b","x"],"kept":["A//b"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		read := ParseInventory(text)
		again := ParseInventory(read.String())
		if again.Digest() != read.Digest() || !slices.Equal(again.Kept(), read.Kept()) ||
			!maps.Equal(manifest.KeysOf(again.Objects()), manifest.KeysOf(read.Objects())) {
			t.Fatalf("%s reads back as %s", read, again)
		}
	})
}
