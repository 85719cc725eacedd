package extensions

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader walks YAML nodes and keeps the first error. Decoding into structs would
// quote passwords in errors, and would not ignore the case of keys as k0s does.
type reader struct {
	isFile bool
	err    error
}

func (r *reader) fail(node *yaml.Node, path, problem string) {
	if r.err != nil {
		return
	}
	path = cmp.Or(strings.TrimPrefix(path, "."), "the document")
	if r.err = fmt.Errorf("%s %s", path, problem); r.isFile {
		r.err = fmt.Errorf("line %d: %w", node.Line, r.err)
	}
}

// mapping is a YAML map, whose fields are nil if it is absent or null. Its keys are in lower case.
type mapping struct {
	*reader
	node   *yaml.Node
	path   string
	fields map[string]*yaml.Node
}

// resolve follows an alias, and returns nil for a null.
func resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil || node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

func (r *reader) mapping(node *yaml.Node, path string) mapping {
	m := mapping{reader: r, node: node, path: path}
	if resolve(node) == nil {
		return m
	}
	var fields map[string]yaml.Node
	err := node.Decode(&fields)
	m.fields = map[string]*yaml.Node{}
	for key, value := range fields {
		m.fields[strings.ToLower(key)] = &value
	}
	if err != nil || len(m.fields) != len(fields) {
		r.fail(node, path, "must be a map that has each key once")
	}
	return m
}

func (m mapping) field(key string) *yaml.Node { return resolve(m.fields[strings.ToLower(key)]) }

func (m mapping) failAt(key, problem string) { m.fail(m.field(key), m.path+"."+key, problem) }

func (m mapping) child(key string) mapping { return m.mapping(m.field(key), m.path+"."+key) }

// allow refuses other keys in a file, where a misspelt one would drop a version or values in silence.
func (m mapping) allow(keys ...string) {
	for _, key := range slices.Sorted(maps.Keys(m.fields)) {
		if m.isFile && !slices.ContainsFunc(keys, func(known string) bool { return strings.EqualFold(known, key) }) {
			m.fail(m.fields[key], m.path, "has an unknown key; use only "+strings.Join(keys, ", "))
		}
	}
}

// list returns nil only if there is no list.
func (m mapping) list(key string) []mapping {
	node := m.field(key)
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		m.failAt(key, "must be a list")
		return nil
	}
	entries := make([]mapping, len(node.Content))
	for i, entry := range node.Content {
		entries[i] = m.mapping(entry, fmt.Sprintf("%s.%s[%d]", m.path, key, i))
	}
	return entries
}

// text returns a scalar as it was written, so that 1.10 is not 1.1.
func (m mapping) text(key string) string {
	node := m.field(key)
	if node == nil {
		return ""
	}
	// Text that begins with ! is read as a tag, and would be lost.
	if node.Kind != yaml.ScalarNode || !strings.HasPrefix(node.ShortTag(), "!!") {
		m.failAt(key, "must be text; quote it, or begin a block with |")
	}
	return node.Value
}

func (m mapping) required(key string) string {
	text := m.text(key)
	if text == "" {
		m.fail(m.node, m.path, "has no "+key+"; add it")
	}
	return text
}

func scalar[T bool | int](m mapping, key, expected string) *T {
	node := m.field(key)
	if node == nil {
		return nil
	}
	value := new(T)
	if node.Decode(value) != nil || node.ShortTag() == "!!float" {
		m.failAt(key, "must be "+expected)
	}
	return value
}
