package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/yamlslip"
)

// maxFileSize limits each file that is read here. What they hold must fit in a ReleaseSet anyway.
const maxFileSize = 2 << 20

// decode reads a file's first document into target as Fleet does: as YAML 1.1, through JSON, with keys in any case.
// That way loses positions, so the file is also parsed into nodes, which the returned place walks.
func decode(file string, text []byte, target any, warnings *problems) (place, error) {
	top := place{file: file}
	converted, err := yaml.YAMLToJSON(text)
	if slip, found := errors.AsType[*yamlslip.Slip](yamlslip.Check(text, err)); found {
		return top, place{file: file, line: slip.Line}.problem("the line %s", slip.Cause)
	} else if err != nil {
		return top, syntaxProblem(file, text, err)
	}
	documents := yamlv3.NewDecoder(bytes.NewReader(text))
	var first yamlv3.Node
	if documents.Decode(&first) == nil && len(first.Content) > 0 {
		top.node, top.line = first.Content[0], first.Content[0].Line
		warnOfRepeatedKeys(file, top.node, warnings)
		warnOfLaterDocuments(file, documents, warnings)
	}

	var tree any
	numbers := json.NewDecoder(bytes.NewReader(converted))
	numbers.UseNumber()
	if err := numbers.Decode(&tree); err != nil {
		return top, top.problem("it cannot be read: %v", err)
	}
	if tree, err = conform(tree, reflect.TypeOf(target), top, warnings); err != nil {
		return top, err
	}
	if converted, err = json.Marshal(tree); err == nil {
		err = json.Unmarshal(converted, target)
	}
	if err != nil {
		return top, top.problem("it cannot be read: %v", err)
	}
	return top, nil
}

var (
	parserLine    = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxProblem(file string, text []byte, err error) Problem {
	prefix := parserLine.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(prefix[1])
	cause := strings.TrimPrefix(err.Error(), prefix[0])
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		line = bytes.Count(before, []byte("\n")) + 1
	}
	switch {
	case strings.HasPrefix(cause, "invalid map key"), strings.HasPrefix(cause, "unsupported map key"):
		// The parser's own words would quote the entry.
		cause = "a key is not text, as with {{ }} or a key named null"
		var document yamlv3.Node
		if yamlv3.Unmarshal(text, &document) == nil {
			line = lineOfOddKey(&document)
		}
	case line == 0 && parserCounts(cause):
		line = 1
	}
	at := place{file: file, line: line}
	return at.problem("invalid YAML: %s; check the indentation and quotes", cause)
}

func lineOfOddKey(node *yamlv3.Node) int {
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && (child.Kind != yamlv3.ScalarNode || child.Tag == nullTag) {
			return child.Line
		}
		if line := lineOfOddKey(child); line != 0 {
			return line
		}
	}
	return 0
}

// parserCounts reports whether the parser gives a line for this cause, which it omits if it is the first.
func parserCounts(cause string) bool {
	return slices.ContainsFunc([]string{"did not find", "could not find", "found ", "mapping ", "block sequence"},
		func(start string) bool { return strings.HasPrefix(cause, start) })
}

func warnOfRepeatedKeys(file string, node *yamlv3.Node, warnings *problems) {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Tag != mergeTag {
			if earlier, repeated := lines[child.Value]; repeated {
				at := place{file: file, line: earlier}
				warnings.add(at.problem("%s is set again on line %d, which wins; remove one", child.Value, child.Line))
			}
			lines[child.Value] = child.Line
		}
		warnOfRepeatedKeys(file, child, warnings)
	}
}

func warnOfLaterDocuments(file string, documents *yamlv3.Decoder, warnings *problems) {
	for {
		var next yamlv3.Node
		err := documents.Decode(&next)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil || next.Content[0].Tag != nullTag {
			at := place{file: file, line: next.Line}
			warnings.add(at.problem("only the first YAML document is read, as in Fleet; join the others to it"))
			return
		}
	}
}

// conform checks a decoded value against the type that it is meant for, and returns it without unknown keys.
func conform(value any, want reflect.Type, at place, warnings *problems) (any, error) {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if want == reflect.TypeFor[intstr.IntOrString]() {
		if want = reflect.TypeFor[int32](); reflect.TypeOf(value) == reflect.TypeFor[string]() {
			return value, nil
		}
	}
	if value == nil || want.Kind() == reflect.Interface {
		return value, nil
	}
	switch want.Kind() {
	case reflect.Struct, reflect.Map:
		return conformMap(value, want, at, warnings)
	case reflect.Slice:
		return conformList(value, want.Elem(), at, warnings)
	case reflect.String:
		return conformText(value, at)
	case reflect.Bool:
		if _, isBool := value.(bool); !isBool {
			return nil, at.that("must be true or false, without quotes")
		}
	default:
		number, _ := value.(json.Number)
		if _, err := strconv.ParseInt(number.String(), 10, want.Bits()); err != nil {
			return nil, at.that("must be a whole number of at most %d bits, without quotes", want.Bits())
		}
	}
	return value, nil
}

func conformMap(value any, want reflect.Type, at place, warnings *problems) (any, error) {
	entries, isMap := value.(map[string]any)
	if !isMap && at.path == "" {
		return nil, at.problem("the top level must be a map of keys and values")
	} else if !isMap {
		return nil, at.that("must be a map of keys and values; check the indentation")
	}
	if want == reflect.TypeFor[fleetv1.Unread]() {
		return entries, nil
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entryType := typeOfKey(want, key)
		if entryType == nil {
			warnings.add(at.key(key).that("is not a key of fleet.yaml and has no effect; check its spelling and indentation"))
			delete(entries, key)
			continue
		}
		var err error
		if entries[key], err = conform(entries[key], entryType, at.key(key), warnings); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func typeOfKey(container reflect.Type, key string) reflect.Type {
	if container.Kind() == reflect.Map {
		return container.Elem()
	}
	for _, field := range reflect.VisibleFields(container) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && strings.EqualFold(name, key) {
			return field.Type
		}
	}
	return nil
}

func conformList(value any, itemType reflect.Type, at place, warnings *problems) (any, error) {
	items, isList := value.([]any)
	if !isList {
		return nil, at.that(`must be a list; start each entry with "- "`)
	}
	for i := range items {
		var err error
		if items[i], err = conform(items[i], itemType, at.item(i), warnings); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// conformText takes a number or a boolean as it is written, so that the version 1.10 does not become 1.1.
func conformText(value any, at place) (any, error) {
	switch value.(type) {
	case string:
		return value, nil
	case json.Number, bool:
		if at.node != nil && at.node.Kind == yamlv3.ScalarNode {
			return at.node.Value, nil
		}
	}
	return nil, at.that("must be text; put it in quotes")
}
