package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"unicode"

	"github.com/Masterminds/sprig/v3"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

// maxTemplatedBytes bounds one template's output. A Release could not hold much more.
const maxTemplatedBytes = 1 << 20

// ValuesTemplate is chart values with Go templates between ${ and }. Equal inputs give equal output.
type ValuesTemplate struct {
	// Values are written as YAML, rendered as one text, and read again.
	Values values.Values
	// Replacements maps a top-level key to a template of the YAML that replaces its value.
	Replacements map[string]string
	// Variables are all that a template can read.
	Variables map[string]any
}

// expand runs in a child.
func (t *ValuesTemplate) expand() (values.Values, error) {
	var source bytes.Buffer
	encoder := yamlv3.NewEncoder(&source)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(quoteFragile(t.Values)); err != nil {
		return nil, unfitValues(err)
	}
	functions, expanded := valuesFunctions(), values.Values{}
	if bytes.Contains(source.Bytes(), []byte("${")) {
		text, err := t.execute("values", source.String(), functions)
		if err != nil {
			return nil, err
		}
		if expanded, err = values.Parse(text); err != nil {
			return nil, fault.Permanent(ReasonTemplateFailed,
				"the values cannot be read after templating: %v; pass what a template inserts through quote or toJson", err)
		}
	} else {
		maps.Copy(expanded, t.Values)
	}
	for _, key := range slices.Sorted(maps.Keys(t.Replacements)) {
		text, err := t.execute("templating.values."+key, t.Replacements[key], functions)
		if err != nil {
			return nil, err
		}
		var value any
		err = yamlslip.Check(text, yaml.Unmarshal(text, &value))
		if slip, found := errors.AsType[*yamlslip.Slip](err); found {
			return nil, fault.Permanent(ReasonTemplateFailed, "in the output of templating.values.%s, %w", key, slip)
		} else if err != nil {
			return nil, fault.Permanent(ReasonTemplateFailed, "the output of templating.values.%s is not YAML; "+
				"check its indentation, and pass what it inserts through quote or toJson", key)
		}
		expanded[key] = value
	}
	return expanded, nil
}

// quoted is text that is written in double quotes.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yamlv3.Node{Kind: yamlv3.ScalarNode, Style: yamlv3.DoubleQuotedStyle, Value: string(q)}, nil
}

// quoteFragile marks the texts that would not read back as the encoder writes them. It spares
// templates, whose own quotes would be escaped.
func quoteFragile(value any) any {
	switch value := value.(type) {
	case string:
		if !strings.Contains(value, "${") && (value == "<<" || strings.TrimLeftFunc(value, unicode.IsSpace) != value) {
			return quoted(value)
		}
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = quoteFragile(item)
		}
		return list
	case values.Values:
		fields := make(map[any]any, len(value))
		for key, field := range value {
			fields[quoteFragile(key)] = quoteFragile(field)
		}
		return fields
	}
	return value
}

func (t *ValuesTemplate) execute(name, text string, functions template.FuncMap) ([]byte, error) {
	var output boundedBuffer
	parsed, err := template.New(name).Delims("${", "}").Option("missingkey=error").Funcs(functions).Parse(text)
	if err == nil {
		err = parsed.Execute(&output, t.Variables)
	}
	if err != nil {
		return nil, fault.Permanent(ReasonTemplateFailed,
			`%s; correct the template or the Cluster, and write ${ "${" } for a literal ${`,
			strings.TrimPrefix(err.Error(), "template: "))
	}
	return output, nil
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > maxTemplatedBytes {
		return 0, fmt.Errorf("the output is larger than %s", fault.Bytes(maxTemplatedBytes))
	}
	*b = append(*b, data...)
	return len(data), nil
}

// valuesFunctions is Sprig without what reaches outside, and without what varies:
// that would give every cluster a new revision after each restart.
func valuesFunctions() template.FuncMap {
	functions := sprig.TxtFuncMap()
	for _, name := range append(slices.Collect(maps.Keys(repeatableFunctions())), "env", "expandenv", "getHostByName") {
		functions[name] = func(...any) (any, error) {
			return nil, errors.New("values cannot depend on the clock, chance, the environment or the network")
		}
	}
	functions["keys"], functions["values"] = sortedKeys, sortedValues
	return functions
}
