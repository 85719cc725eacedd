package values

import (
	"fmt"
	"strings"
)

// AssignLines applies each line of a text to values as one --set, in place. Its errors never quote the text.
func AssignLines(values Values, text []byte) error {
	text, err := toUTF8(text)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		if err := Assign(values, strings.TrimSpace(line), ""); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}
