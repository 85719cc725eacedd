package redact

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Output is what a chart has rendered.
type Output struct {
	// Objects include the hooks.
	Objects []*manifest.Object
	Notes   string
}

// Trace says what in a revision depends on a secret. It is stored with the revision, since the secret may not outlast it.
type Trace struct {
	// Failed means that the chart did not render with stand-ins, so that anything may.
	Failed bool `json:"failed,omitempty"`
	// Objects is keyed by KIND/NAME, and by "notes".
	Objects map[string]Findings `json:"objects,omitempty"`
}

// Findings are keyed by the digest of a line and its place. They hold the parts of the line that
// stand-ins changed, or none for a line that had no counterpart, and of which nothing is known.
type Findings map[string][]Span

// Follow adds where output differs from a render with stand-ins for its secrets.
func (t *Trace) Follow(output, withStandIns Output) { tracer{Trace: t}.compare(output, withStandIns) }

// FollowSwitches adds where output differs from a render with its secret booleans flipped.
// What a switch only turns on or off stays visible, as an object's existence does.
func (t *Trace) FollowSwitches(output, flipped Output) {
	tracer{Trace: t, switches: true}.compare(output, flipped)
}

var printedSwitch = regexp.MustCompile(`\b(true|false)\b`)

// FollowUnknownSwitches stands in for FollowSwitches where the chart refuses that render: it takes every boolean for a secret.
func (t *Trace) FollowUnknownSwitches(output Output) {
	search := func(object string, content any) {
		eachLine(content, "", func(next line) {
			var spans []Span
			for _, at := range printedSwitch.FindAllStringIndex(next.text, -1) {
				spans = append(spans, Span(at))
			}
			tracer{Trace: t, object: object}.hide(next, spans...)
		})
	}
	search(notes, output.Notes)
	for _, object := range output.Objects {
		search(identity(object), manifest.AsStored(object).Object)
	}
}

type tracer struct {
	*Trace
	switches bool
	object   string
}

func (t tracer) compare(output, other Output) {
	t.object = notes
	t.text("", output.Notes, other.Notes)
	for i, counterpart := range t.counterparts(output.Objects, other.Objects) {
		t.object = identity(output.Objects[i])
		t.tree("", manifest.AsStored(output.Objects[i]).Object, counterpart)
	}
}

// counterparts pairs objects by their keys, and then those of a kind whose names differ by their order.
func (t tracer) counterparts(objects, others []*manifest.Object) []any {
	found, taken := make([]any, len(objects)), make([]bool, len(others))
	pairBy := func(keyOf func(*manifest.Object) manifest.Key) {
		free := map[manifest.Key][]int{}
		for i, other := range others {
			if !taken[i] {
				free[keyOf(other)] = append(free[keyOf(other)], i)
			}
		}
		for i, object := range objects {
			if key := keyOf(object); found[i] == nil && len(free[key]) > 0 {
				first := free[key][0]
				found[i], taken[first], free[key] = manifest.AsStored(others[first]).Object, true, free[key][1:]
			}
		}
	}
	if pairBy(manifest.KeyOf); !t.switches {
		pairBy(func(object *manifest.Object) manifest.Key { return manifest.NewKey(manifest.KindOf(object), "", "") })
	}
	return found
}

func (t tracer) tree(at place, value, other any) {
	fields, isMap := value.(map[string]any)
	otherFields, otherIsMap := other.(map[string]any)
	items, isList := value.([]any)
	otherItems, otherIsList := other.([]any)
	text, isScalar := textOf(value)
	otherText, otherIsScalar := textOf(other)
	switch {
	case isMap && otherIsMap:
		t.fields(at, fields, otherFields)
	case isList && otherIsList:
		t.items(at, items, otherItems)
	case isScalar && otherIsScalar:
		t.text(at, text, otherText)
	case isScalar && !t.switches:
		t.hideWhole(at, text)
	default:
		eachLine(value, at, t.doubt)
	}
}

func (t tracer) fields(at place, fields, others map[string]any) {
	onlyIn := func(a, b map[string]any) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(a)), func(name string) bool { _, shared := b[name]; return shared })
	}
	mine, theirs := onlyIn(fields, others), onlyIn(others, fields)
	for name, value := range fields {
		other, shared := others[name]
		switch {
		case shared:
		case t.switches:
			continue
		case len(mine) == 1 && len(theirs) == 1:
			t.text(at.keys(), name, theirs[0])
			other = others[theirs[0]]
		default:
			t.hideWhole(at.keys(), name)
		}
		t.tree(at.field(name), value, other)
	}
}

func (t tracer) items(at place, items, others []any) {
	named := map[string]any{}
	for _, other := range others {
		named[nameOf(other)] = other
	}
	delete(named, "")
	for i, item := range items {
		switch other, isNamed := named[nameOf(item)]; {
		case len(items) == len(others) && (!isNamed || nameOf(others[i]) == nameOf(item)):
			t.tree(at.item(item), item, others[i])
		case isNamed || i >= len(others) || !reflect.DeepEqual(item, others[i]):
			t.tree(at.item(item), item, other)
		}
	}
}

func (t tracer) text(at place, text, other string) {
	if text == other {
		return
	}
	lines, others := linesOf(at, text), strings.Split(other, "\n")
	if len(lines) == len(others) {
		for i, next := range lines {
			t.hide(next, differences(next.text, others[i])...)
		}
		return
	}
	shared := map[string]bool{}
	for _, text := range others {
		shared[text] = true
	}
	for _, next := range lines {
		if !shared[next.text] && (!t.switches || printedSwitch.MatchString(next.text)) {
			t.hideWhole(at, next.text)
		}
	}
}

func (t tracer) hideWhole(at place, text string) {
	for _, next := range linesOf(at, text) {
		t.hide(next, Span{len(next.text) - len(strings.TrimLeft(next.text, " \t")), len(next.text)})
	}
}

func (t tracer) hide(found line, spans ...Span) {
	if spans = slices.DeleteFunc(spans, func(span Span) bool { return span[0] == span[1] }); len(spans) > 0 {
		t.add(found, spans)
	}
}

func (t tracer) doubt(found line) {
	if !t.switches {
		t.add(found, []Span{})
	}
}

func (t tracer) add(found line, spans []Span) {
	if t.Objects == nil {
		t.Objects = map[string]Findings{}
	}
	if t.Objects[t.object] == nil {
		t.Objects[t.object] = Findings{}
	}
	findings, digest := t.Objects[t.object], found.digest()
	if earlier, again := findings[digest]; again && !slices.Equal(earlier, spans) {
		spans = []Span{{0, len(found.text)}}
	}
	findings[digest] = spans
}
