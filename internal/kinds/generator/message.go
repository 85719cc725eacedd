package generator

import "strings"

// Shorten fits a message for a status: it keeps the first limit bytes, and marks a cut.
func Shorten(message string, limit int) string {
	if len(message) > limit {
		message = message[:limit] + "…"
	}
	// Otherwise it would read back differently, and be written on each pass.
	return strings.ToValidUTF8(message, "")
}
