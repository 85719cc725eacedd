package redact

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

// place says where a text is in an object. It holds for the live object too, whose lists may have
// more items: an item is known by its name, and those with none share a place.
type place string

const (
	// notes stands for the object that a chart's notes are not.
	notes = "notes"
	// keysStep ends the place of a map's keys. Every other step starts with a quote or a bracket.
	keysStep = "#"
)

func (p place) field(name string) place { return p + place(strconv.Quote(name)) }
func (p place) keys() place             { return p + keysStep }
func (p place) item(value any) place    { return p + "[" + place(strconv.Quote(nameOf(value))) + "]" }
func (p place) ofKeys() bool            { return strings.HasSuffix(string(p), keysStep) }

func (p place) ofName() bool { return p == `"metadata""name"` || p == `"metadata""namespace"` }
func (p place) ofType() bool { return p == `"kind"` || p == `"apiVersion"` }

// ofData is for a Secret. kubectl keeps a copy of a whole object in an annotation.
func (p place) ofData() bool {
	if p == place(`"metadata""annotations"`).field(corev1.LastAppliedConfigAnnotation) {
		return true
	}
	inData := strings.HasPrefix(string(p), `"data"`) || strings.HasPrefix(string(p), `"stringData"`)
	return inData && p != `"data"`+keysStep && p != `"stringData"`+keysStep
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// identity leaves out the namespace, which an object gets only later. Objects of one name so share their secrets.
func identity(object *manifest.Object) string { return object.GetKind() + "/" + manifest.Stem(object) }

// line is the unit that is traced: one line of a key or a scalar.
type line struct {
	place
	text string
}

func linesOf(at place, text string) []line {
	var lines []line
	for part := range strings.SplitSeq(text, "\n") {
		lines = append(lines, line{at, part})
	}
	return lines
}

// digest is part of the stored format. A collision only hides more.
func (l line) digest() string {
	sum := sha256.Sum256([]byte(string(l.place) + "\n" + l.text))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// textOf returns false for a map, a list and null.
func textOf(value any) (string, bool) {
	switch value := value.(type) {
	case nil, map[string]any, []any:
		return "", false
	case string:
		return value, true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	}
	return fmt.Sprint(value), true
}

// rewrite copies a tree, passing each key and scalar through replace. A scalar that it leaves keeps its type.
func rewrite(tree any, at place, replace func(at place, text string, scalar any) string) any {
	switch value := tree.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			fields[replace(at.keys(), name, name)] = rewrite(value[name], at.field(name), replace)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, child := range value {
			items[i] = rewrite(child, at.item(child), replace)
		}
		return items
	}
	if text, isScalar := textOf(tree); isScalar {
		if replaced := replace(at, text, tree); replaced != text {
			return replaced
		}
	}
	return tree
}

func eachLine(tree any, at place, visit func(line)) {
	rewrite(tree, at, func(at place, text string, _ any) string {
		for _, next := range linesOf(at, text) {
			visit(next)
		}
		return text
	})
}
