package bom_test

import (
	"io"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/bom"
)

func TestOnlyMarkedTextChanges(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"a\xff\ufeff":           "a\xff\ufeff",
		"\ufeff":                "",
		"\ufeffa\xff":           "a\xff",
		"\xff\xfea\x00\xfc\x00": "aü",
		"\xfe\xff\x00a\x00\xfc": "aü",
		"\xff\xfea\x00b":        "a\ufffd",
		"\xff\xfe\x00\xd8":      "\ufffd",
	} {
		streamed, err := io.ReadAll(bom.NewReader(strings.NewReader(saved)))
		if whole := bom.Decode([]byte(saved)); string(whole) != want || string(streamed) != want || err != nil {
			t.Errorf("%q gives %q, and as a stream %q, %v; want %q", saved, whole, streamed, err, want)
		}
	}
}
