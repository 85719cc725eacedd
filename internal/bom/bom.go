// Package bom decodes text as editors and shells save it: it drops a byte order mark, and converts the UTF-16 that one announces.
// Text without a mark passes unchanged.
package bom

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Damaged UTF-16 gives U+FFFD, never an error.
	return text
}

// NewReader is Decode for a stream.
func NewReader(from io.Reader) io.Reader {
	return transform.NewReader(from, unicode.BOMOverride(transform.Nop))
}
