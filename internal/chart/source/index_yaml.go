package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxMappingKeys bounds one mapping within one piece. A piece of usual size lists far fewer charts.
const maxMappingKeys = 5000

// yamlIndex reads an index in pieces. The YAML library does all parsing, but only of whole documents: its tree of an index
// of 66 MB takes 447 MB, where this peaks at 14 MB. TestHugeIndexIsDownloadedOnceInBoundedMemory has that index.
//
// Text gathers in a window. When the window parses, every entry but its last is
// complete. Those are taken, and the last stays, under a copy of the keys that
// lead to it. When the window does not parse (it ends inside a quoted string or
// flow collection), it grows instead, so that the worst case is one decode of
// everything. What has an anchor is copied ahead too, since later text may use it.
type yamlIndex struct {
	index  *index
	window []byte
	// lineOffset turns a line of the window into a line of the file.
	lineOffset int
}

func (x *index) readYAML(text *bufio.Reader, limits indexLimits) error {
	y := yamlIndex{index: x}
	goal := limits.piece
	// The outermost dashes start entries, so a window that ends on one is likely to parse.
	outermostDash := math.MaxInt
	for {
		start := len(y.window)
		err := y.appendLine(text, limits.whole)
		if errors.Is(err, io.EOF) {
			return y.finish()
		}
		if err != nil {
			return err
		}
		dash, isItem := dashColumn(y.window[start:])
		if isItem {
			outermostDash = min(outermostDash, dash)
		}
		// The window is parsed up to the new line, which may open a quoted string.
		if start >= 2*goal || (start >= goal && isItem && dash == outermostDash) {
			if err := y.advance(start); err != nil {
				return err
			}
			goal = max(limits.piece, 2*len(y.window))
		}
	}
}

func (y *yamlIndex) appendLine(text *bufio.Reader, limit int) error {
	for {
		part, err := text.ReadSlice('\n')
		if y.window = append(y.window, part...); len(y.window) > limit {
			return errIndivisible
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// advance takes the complete entries out of the window's first end bytes, if it can.
func (y *yamlIndex) advance(end int) error {
	root, err := y.parse(y.window[:end])
	if err != nil {
		return nil //nolint:nilerr // More text may mend it; if not, finish reports it.
	}
	lines := lineStarts(y.window[:end])
	line, heading := y.detachLast(root, lines)
	if line == 0 {
		return nil
	}
	anchored, carried := carryAnchored(root)
	if !carried {
		return nil
	}
	heading = anchored + heading
	y.window = append([]byte(heading), y.window[lines[line-1]:]...)
	y.lineOffset += line - 1 - strings.Count(heading, "\n")
	return y.take(root)
}

// detachLast removes from root the entry or chart that may be incomplete. It
// returns the line where that starts, or 0, and the keys that lead to it.
func (y *yamlIndex) detachLast(root *yaml.Node, lines []int) (line int, heading string) {
	key, charts := lastPair(root)
	if key == nil || key.Value != "entries" || root.Anchor+key.Anchor+charts.Anchor != "" {
		return 0, ""
	}
	name, versions := lastPair(charts)
	if name == nil || name.Column != charts.Column || name.Anchor != "" ||
		name.Kind != yaml.ScalarNode || name.Style&yaml.TaggedStyle != 0 {
		return 0, ""
	}
	heading = strings.Repeat(" ", root.Column-1) + "entries:\n"
	if !isBlock(versions, yaml.SequenceNode) || versions.Anchor != "" {
		charts.Content = charts.Content[:len(charts.Content)-2]
		return name.Line, heading
	}
	// An entry may begin on a later line than its dash.
	last := len(versions.Content) - 1
	for line = versions.Content[last].Line; line > name.Line; line-- {
		if dash, ok := dashColumn(y.window[lines[line-1]:]); ok && dash == versions.Column {
			versions.Content = versions.Content[:last]
			return line, heading + strings.Repeat(" ", name.Column-1) + strconv.Quote(name.Value) + ":\n"
		}
	}
	return 0, ""
}

func (y *yamlIndex) finish() error {
	root, err := y.parse(y.window)
	if err != nil {
		return err
	}
	return y.take(root)
}

func (y *yamlIndex) parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		var line int
		if _, err := fmt.Sscanf(err.Error(), "yaml: line %d:", &line); err != nil {
			return nil, &syntaxError{"not valid YAML"}
		}
		return nil, &syntaxError{fmt.Sprintf("not valid YAML near line %d", line+y.lineOffset)}
	}
	if len(document.Content) == 0 {
		return nil, errNotAnIndex
	}
	return document.Content[0], nil
}

// take adds all that root lists to the index. It is one call of Decode, so that
// the library's guard against runaway aliases sees the whole of it.
func (y *yamlIndex) take(root *yaml.Node) error {
	var piece struct {
		APIVersion string                      `yaml:"apiVersion"`
		Entries    map[string][]lenientVersion `yaml:"entries"`
	}
	if err := boundKeyChecks(root); err != nil {
		return err
	}
	if root.Decode(&piece) != nil {
		return errNotAnIndex
	}
	y.index.hasAPIVersion = y.index.hasAPIVersion || piece.APIVersion != ""
	for chart, versions := range piece.Entries {
		for _, version := range versions {
			if err := y.index.add(chart, listedVersion(version)); err != nil {
				return err
			}
		}
	}
	return nil
}

// boundKeyChecks keeps decoding cheap. The library compares every pair of a
// mapping's keys, and builds a message for each pair that is equal.
func boundKeyChecks(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxMappingKeys {
			return errIndivisible
		}
		type identity struct {
			kind  yaml.Kind
			value string
		}
		seen := map[identity]bool{}
		for i := 0; i < len(node.Content); i += 2 {
			key := identity{node.Content[i].Kind, node.Content[i].Value}
			if seen[key] {
				// One repeat is enough for the mapping to be refused.
				node.Content = node.Content[:i+2]
			}
			seen[key] = true
		}
	}
	for _, child := range node.Content {
		if err := boundKeyChecks(child); err != nil {
			return err
		}
	}
	return nil
}

// lenientVersion decodes a malformed entry as an empty one.
type lenientVersion listedVersion

// UnmarshalYAML has the older signature, which shares the caller's decoder.
func (v *lenientVersion) UnmarshalYAML(decode func(any) error) error {
	err := decode((*listedVersion)(v))
	if _, malformed := errors.AsType[*yaml.TypeError](err); malformed {
		*v = lenientVersion{}
		return nil
	}
	return err
}

func isBlock(node *yaml.Node, kind yaml.Kind) bool {
	return node.Kind == kind && node.Style == 0 && len(node.Content) > 0
}

// lastPair returns nil unless node is a mapping in block style.
func lastPair(node *yaml.Node) (key, value *yaml.Node) {
	if !isBlock(node, yaml.MappingNode) {
		return nil, nil
	}
	return node.Content[len(node.Content)-2], node.Content[len(node.Content)-1]
}

// carryAnchored writes the nodes that have anchors as one key of the top level. carried is false if it cannot.
func carryAnchored(root *yaml.Node) (text string, carried bool) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	var collect func(node *yaml.Node, inside bool)
	collect = func(node *yaml.Node, inside bool) {
		if node.Anchor != "" && !inside {
			list.Content, inside = append(list.Content, node), true
		}
		if inside && node.Kind == yaml.ScalarNode && strings.ContainsAny(node.Value, "\n\u0085\u2028\u2029") {
			node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle // The encoder's blocks do not always read back.
		}
		node.HeadComment, node.LineComment, node.FootComment = "", "", ""
		for _, child := range node.Content {
			collect(child, inside)
		}
	}
	if collect(root, false); len(list.Content) == 0 {
		return "", true
	}
	encoded, err := yaml.Marshal(map[string]*yaml.Node{"(anchors)": list})
	return string(encoded), err == nil && root.Column == 1 && yaml.Unmarshal(encoded, new(yaml.Node)) == nil
}

// dashColumn returns the column, from 1, of the dash that makes line a sequence item.
func dashColumn(line []byte) (int, bool) {
	rest := bytes.TrimLeft(line, " ")
	isItem := len(rest) > 1 && rest[0] == '-' && strings.IndexByte(" \t\r\n", rest[1]) >= 0
	return len(line) - len(rest) + 1, isItem
}

// lineStarts returns where each line begins, counting the breaks that the YAML library counts.
func lineStarts(text []byte) []int {
	starts := []int{0}
	for at := 0; at < len(text); {
		char, width := utf8.DecodeRune(text[at:])
		at += width
		switch char {
		case '\r':
			if !bytes.HasPrefix(text[at:], []byte("\n")) {
				starts = append(starts, at)
			}
		case '\n', '\u0085', '\u2028', '\u2029':
			starts = append(starts, at)
		}
	}
	return starts
}
