package values

import (
	"fmt"
	"strings"

	"pawl.dev/pawl/internal/bom"
)

// AssignLines applies each line of a text to values as one --set, in place. Its errors never quote the text.
func AssignLines(values Values, text []byte) error {
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(bom.Decode(text)))
	for i, line := range strings.Split(lines, "\n") {
		if err := Assign(values, strings.TrimSpace(line), ""); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}
