package drift

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// A pointer names the field that a JSON patch would write.
func FuzzPointer(f *testing.F) {
	f.Add("/metadata/annotations/a~1b~0c~01")
	f.Fuzz(func(t *testing.T, path string) {
		if !strings.HasPrefix(path, "/") || !utf8.ValidString(path) || strings.Contains(path+"/", "//") {
			return
		}
		var tree any = "x"
		for _, key := range slices.Backward(parsePointer(path)) {
			tree = map[string]any{key: tree}
		}
		document, _ := json.Marshal(tree)
		test, _ := json.Marshal([]map[string]string{{"op": "test", "path": path, "value": "x"}})
		patch, err := jsonpatch.DecodePatch(test)
		if err == nil {
			_, err = patch.Apply(document)
		}
		if err != nil {
			t.Fatalf("read as %q: %v", parsePointer(path), err)
		}
	})
}
