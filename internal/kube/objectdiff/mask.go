package objectdiff

import (
	"fmt"
	"regexp"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
)

// mask hides the secrets in two versions of an object. Until the lines have been compared,
// each mark carries a number for what it hides, so that a changed secret is a changed line.
type mask struct {
	secrets *redact.Redactor
	numbers map[string]int
}

var numberedMark = regexp.MustCompile(`\[redacted#\d+\]`)

func withoutNumbers(line string) string {
	return numberedMark.ReplaceAllLiteralString(line, redact.Mark)
}

func (m *mask) mark(hidden string) string {
	if _, known := m.numbers[hidden]; !known {
		m.numbers[hidden] = len(m.numbers)
	}
	return fmt.Sprintf("[redacted#%d]", m.numbers[hidden])
}

// object returns a copy of an object's content with its secrets hidden, or nil for nil.
func (m *mask) object(object *manifest.Object) any {
	if object == nil {
		return nil
	}
	return m.secrets.Object(object, m.mark)
}
