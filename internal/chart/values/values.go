// Package values reads and merges chart values exactly as `helm -f` does.
package values

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/yamlslip"
)

// Values is a tree of chart values.
type Values = map[string]any

// Parse reads a values file, merging its documents in order. Its errors never quote the text.
func Parse(text []byte) (Values, error) {
	text = bom.Decode(text)
	// YAML refuses or folds some characters that JSON, and so spec.values, may hold as they are.
	var parsed Values
	if json.Unmarshal(text, &parsed) == nil && parsed != nil && utf8.Valid(text) {
		return parsed, nil
	}
	parsed, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil && HasLFSPointer(string(text)) {
		return nil, errors.New("it is a Git LFS pointer, and not the file; supply the file itself")
	}
	if err != nil {
		err = withoutContent(err)
	}
	if err = yamlslip.Check(text, err); err != nil {
		return nil, err
	}
	return parsed, nil
}

// syntaxError matches the YAML parser's messages that consist of fixed words only.
var syntaxError = regexp.MustCompile(`yaml: (line \d+: )?` +
	`((did not find|could not find|found|mapping|block sequence|invalid (leading|trailing) UTF|control characters)[^"\x60]*)$`)

func withoutContent(err error) error {
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("invalid YAML: %s%s (check the indentation and quotes)", match[1], match[2])
	}
	if strings.Contains(err.Error(), "into Go value of type map[string]") {
		return errors.New("the top level is not a map of keys and values")
	}
	return errors.New("invalid YAML: look for an unknown alias or tag, a key that is not text, or text after a --- separator")
}

// Merge returns under with over on top. Maps merge; all else, null included, replaces.
func Merge(under, over Values) Values { return loader.MergeMaps(under, over) }

// At returns values that hold text at a dotted path. A backslash makes the next character literal.
func At(path, text string) (Values, error) {
	keys := []string{""}
	escaped := false
	for _, character := range path {
		switch {
		case escaped:
			escaped = false
			keys[len(keys)-1] += string(character)
		case character == '\\':
			escaped = true
		case character == '.':
			keys = append(keys, "")
		case character == '[':
			return nil, fmt.Errorf("path %q points into a list, which cannot be merged; supply the whole list as a values file",
				path)
		default:
			keys[len(keys)-1] += string(character)
		}
	}
	var tree any = text
	for _, key := range slices.Backward(keys) {
		if key == "" || escaped {
			return nil, fmt.Errorf("path %q has an empty key or ends in a backslash; write it like auth.password", path)
		}
		tree = Values{key: tree}
	}
	return tree.(Values), nil
}

// Assign applies Helm's --set and then its --set-string to values, in place. Either may be empty.
// Its errors never quote the text.
func Assign(values Values, set, setString string) error {
	if strvals.ParseInto(set, values) != nil || strvals.ParseIntoString(setString, values) != nil {
		return errors.New(
			"it is not a path such as a.b or a[0] with a value, or it leads through a value that is not a map or list")
	}
	return nil
}

// setEscaper makes text mean itself to Helm's --set-string.
var setEscaper = strings.NewReplacer(`\`, `\\`, ",", `\,`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

// AssignAt is Assign for the text of one value. That stays text if it is literal, or in quotes, which are then taken off.
func AssignAt(values Values, path, text string, literal bool) error {
	isQuoted := func(quote string) bool { return strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) }
	switch {
	case literal:
		return Assign(values, "", path+"="+setEscaper.Replace(text))
	case isQuoted(`"`), isQuoted("'"):
		return Assign(values, "", path+"="+strings.Trim(text, `"'`))
	}
	return Assign(values, path+"="+text, "")
}

// IntegerPaths lists, in order, where values holds an int64. Only Assign makes those.
func IntegerPaths(values Values) []string {
	var paths []string
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case int64:
			paths = append(paths, path)
		case Values:
			for key, child := range value {
				visit(path+strconv.Quote(key), child)
			}
		case []any:
			for i, child := range value {
				visit(path+"["+strconv.Itoa(i)+"]", child)
			}
		}
	}
	visit("", values)
	slices.Sort(paths)
	return paths
}

// AsStored returns values as they read back from a release record, with each number a float64.
func AsStored(values Values) Values {
	stored := Values{}
	if text, err := json.Marshal(values); err != nil || json.Unmarshal(text, &stored) != nil {
		return values
	}
	return stored
}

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
