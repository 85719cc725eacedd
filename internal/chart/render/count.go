package render

import (
	"regexp"
	"strings"

	"pawl.dev/pawl/internal/fault"
)

// mostMetadata is how often the word is in one object: a CronJob has it for itself, its Jobs and their pods.
const mostMetadata = 3

var listKind = regexp.MustCompile(`(?m)(^|[{,]\s*)"?kind"?: *["']?\w*List\b`)

// TooManyObjects is the refusal of a render that passes MaxObjects.
func TooManyObjects() error {
	return fault.Permanent(ReasonLimitExceeded,
		"the chart renders more than %d objects, which is the limit for one release; check its values, or split it", MaxObjects)
}

// countObjects errs on the low side. It goes by their text, since parsing is what takes time and memory.
func countObjects(documents []document) (count int) {
	for _, next := range documents {
		words := strings.Count(next.text, "metadata:") + strings.Count(next.text, `"metadata":`)
		if words > mostMetadata && strings.Contains(next.text, "items") && listKind.MatchString(next.text) {
			count += words / mostMetadata
		} else if words > 0 {
			count++
		}
	}
	return count
}
