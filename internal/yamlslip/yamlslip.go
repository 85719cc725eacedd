// Package yamlslip finds what an editor, a web page or a chat has put into YAML unseen: a tab for indentation, a no-break
// space, or a Markdown fence. A parser reports only their effects. No error here quotes the text.
package yamlslip

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"pawl.dev/pawl/internal/bom"
)

// Slip is one of those, on a line that counts from 1.
type Slip struct {
	Line int
	// Cause ends in its remedy.
	Cause string
}

func (s *Slip) Error() string { return fmt.Sprintf("line %d %s", s.Line, s.Cause) }

const (
	noBreakSpaces = "\u00a0\u2007\u202f"
	noBreakCause  = "has a no-break space where YAML needs a plain one; type the spaces again, or quote the text"
)

var kinds = []struct {
	pattern *regexp.Regexp
	mend    func(match string) string
	cause   string
}{
	{
		regexp.MustCompile("^ {0,3}(```|~~~).*"), func(string) string { return "" },
		"is a Markdown fence; keep only the YAML between the fences",
	},
	{
		regexp.MustCompile(`^[ -]*\t[ \t]*`), strings.NewReplacer("\t", "  ").Replace,
		"is indented with a tab; YAML allows only spaces there",
	},
	{
		regexp.MustCompile(`^[ -]*[` + noBreakSpaces + `][ ` + noBreakSpaces + `]*|[:|>,"'\]}] *[` + noBreakSpaces + `]+`),
		strings.NewReplacer("\u00a0", " ", "\u2007", " ", "\u202f", " ").Replace, noBreakCause,
	},
}

// Explain returns the *Slip for which a parser has refused text with err, or else err.
func Explain(text []byte, err error) error {
	if err == nil {
		return nil
	}
	if slip := Find(text); slip != nil {
		return slip
	}
	return err
}

// Check is Explain that also refuses a text which the parser has accepted, and misread.
func Check(text []byte, err error) error {
	if err == nil && bytes.ContainsAny(bom.Decode(text), noBreakSpaces) {
		if slip := Find(text); slip != nil {
			return slip
		}
	}
	return Explain(text, err)
}

// Find returns the slip that makes text invalid, or that has it read as something else than it shows, or nil.
func Find(text []byte) *Slip {
	text = bom.Decode(text)
	if !bytes.ContainsAny(text, "\t`~"+noBreakSpaces) || json.Valid(text) {
		return nil
	}
	documents, err := decode(text)
	if err == nil {
		return misread(documents, nil)
	}
	failedAt := 1 // The parser names any other.
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &failedAt)
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	// One in a block of text is no slip, so a suspect must be at the failure, or the text must be whole without them all.
	var nearest *Slip
	distance := func(slip *Slip) int { return max(slip.Line-failedAt, failedAt-slip.Line) }
	for i := range lines {
		for _, kind := range kinds {
			if !kind.pattern.MatchString(lines[i]) {
				continue
			}
			lines[i] = kind.pattern.ReplaceAllStringFunc(lines[i], kind.mend)
			if slip := (&Slip{i + 1, kind.cause}); nearest == nil || distance(slip) < distance(nearest) {
				nearest = slip
			}
		}
	}
	if nearest == nil {
		return nil
	}
	if _, after := decode([]byte(strings.Join(lines, "\n"))); after == nil || distance(nearest) <= 1 && after.Error() != err.Error() {
		return nearest
	}
	return nil
}

func decode(text []byte) (*yaml.Node, error) {
	all := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all.Content = append(all.Content, document)
	}
}

var (
	// hiddenStructure matches unquoted text that was meant as indentation, a list's item, or a key with its value.
	hiddenStructure = regexp.MustCompile(`^(-|[\w./-]+:)?[` + noBreakSpaces + `]`)
	// hiddenType matches what was not meant as text. To a template, the text "false" is true.
	hiddenType = regexp.MustCompile(`^(true|false|null|[0-9]+)$`)
)

// misread finds a no-break space that has become part of a key, or has turned something else into text.
// key is nil unless node is its value.
func misread(node, key *yaml.Node) *Slip {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && strings.ContainsAny(node.Value, noBreakSpaces) {
		besideKey := key != nil && key.Line == node.Line
		if !besideKey && hiddenStructure.MatchString(node.Value) ||
			hiddenType.MatchString(strings.Trim(node.Value, " "+noBreakSpaces)) {
			return &Slip{node.Line, noBreakCause}
		}
	}
	for i, child := range node.Content {
		if key = nil; node.Kind == yaml.MappingNode && i%2 == 1 {
			key = node.Content[i-1]
		}
		if slip := misread(child, key); slip != nil {
			return slip
		}
	}
	return nil
}
