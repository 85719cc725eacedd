package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	textmessage "golang.org/x/text/message"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

const (
	// schemaURL is the base that Helm gives a schema's relative references.
	schemaURL     = "file:///values.schema.json"
	maxViolations = 10
)

// valuesSchema is a compiled values.schema.json.
type valuesSchema struct {
	compiled *jsonschema.Schema
	// urns are the references that accept anything, as they do in Helm.
	urns []string
	load func(address string) ([]byte, error)
	// remote is set once load has been called.
	remote bool
}

// Load is asked for each reference that leaves the schema. It loads no file.
func (s *valuesSchema) Load(url string) (any, error) {
	switch {
	case strings.HasPrefix(url, "urn:"):
		s.urns = append(s.urns, url)
		return true, nil
	case !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://"):
		return nil, errors.ErrUnsupported
	}
	s.remote = true
	text, err := s.load(url)
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(text))
}

func compileSchema(text []byte, schema *valuesSchema) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schema)
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return err
	}
	schema.compiled, err = compiler.Compile(schemaURL)
	return err
}

func (r rendering) schemaOf(chart *chartv2.Chart) (*valuesSchema, error) {
	if schema, known := r.source.schemas[string(chart.Schema)]; known {
		return schema, nil
	}
	schema, name := &valuesSchema{load: r.loadSchema}, chart.ChartFullPath()+"/values.schema.json"
	err := compileSchema(chart.Schema, schema)
	switch outside, unloaded := errors.AsType[*jsonschema.LoadURLError](err); {
	case unloaded && errors.Is(outside.Err, errors.ErrUnsupported):
		return nil, fault.Permanent(ReasonChartInvalid,
			"%s refers to %s, and schemas may load no file; copy the definition into the schema, or %s",
			name, outside.URL, remedy.SkipSchema)
	case err != nil && schema.remote:
		// The library's error would quote what a server has sent.
		return nil, fault.Permanent(ReasonChartInvalid,
			"%s, or an address that it refers to, is not a valid schema; check it with helm lint, or %s", name, remedy.SkipSchema)
	case err != nil:
		return nil, fault.Permanent(ReasonChartInvalid,
			"%s is not a valid schema: %s; correct it, or %s", name, strings.Join(strings.Fields(err.Error()), " "), remedy.SkipSchema)
	case !schema.remote:
		r.source.schemas[string(chart.Schema)] = schema // Another release may not reach the same addresses.
	}
	return schema, nil
}

// validate checks merged values against the schemas of chart and its enabled subcharts.
func (r rendering) validate(chart *chartv2.Chart, values map[string]any) error {
	found, err := r.violations(chart, values, nil)
	if err != nil || len(found) == 0 {
		return err
	}
	slices.Sort(found)
	found = slices.Compact(found)
	if more := len(found) - maxViolations; more > 0 {
		found = append(found[:maxViolations], fmt.Sprintf("and %d more", more))
	}
	return fault.Permanent(ReasonValuesInvalid,
		"the values do not meet the chart's schema: %s; correct them, or %s", strings.Join(found, "; "), remedy.SkipSchema)
}

func (r rendering) violations(chart *chartv2.Chart, values map[string]any, path []string) ([]string, error) {
	var found []string
	if chart.Schema != nil {
		schema, err := r.schemaOf(chart)
		if err != nil {
			return nil, err
		}
		for _, urn := range schema.urns {
			r.warnings.add(fmt.Sprintf("%s/values.schema.json refers to %s, which accepts any value", chart.ChartFullPath(), urn))
		}
		// Validate returns no other type of error.
		if violation, ok := errors.AsType[*jsonschema.ValidationError](schema.compiled.Validate(values)); ok {
			found = describeViolations(violation, path)
		}
	}
	for _, subchart := range chart.Dependencies() {
		if subValues, ok := values[subchart.Name()].(map[string]any); ok {
			more, err := r.violations(subchart, subValues, slices.Concat(path, []string{subchart.Name()}))
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
		}
	}
	return found, nil
}

// describeViolations returns a "path: rule" line for each root cause.
func describeViolations(violation *jsonschema.ValidationError, prefix []string) []string {
	var lines []string
	for _, cause := range violation.Causes {
		lines = append(lines, describeViolations(cause, prefix)...)
	}
	switch violation.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		if len(lines) > 1 {
			return []string{"either " + strings.Join(lines, ", or ")}
		}
	}
	if len(lines) > 0 {
		return lines
	}
	place := cmp.Or(strings.Join(slices.Concat(prefix, violation.InstanceLocation), "."), "top level")
	return []string{place + ": " + describeRule(violation.ErrorKind)}
}

// describeRule never includes the value. The library's wording is used only
// for rules where it is known to hold nothing but keys, types and counts.
func describeRule(rule jsonschema.ErrorKind) string {
	switch rule := rule.(type) {
	case *kind.AdditionalProperties:
		slices.Sort(rule.Properties)
		return rule.LocalizedString(textmessage.NewPrinter(language.English))
	case *kind.Type, *kind.Required, *kind.Enum, *kind.Const, *kind.Dependency, *kind.DependentRequired,
		*kind.MinItems, *kind.MaxItems, *kind.UniqueItems, *kind.MinProperties, *kind.MaxProperties:
		return rule.LocalizedString(textmessage.NewPrinter(language.English))
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.Not:
		return "has a form that the schema forbids"
	case *kind.Pattern:
		return "must match " + rule.Want
	case *kind.Format:
		return "must be a valid " + rule.Want
	case *kind.MinLength:
		return fmt.Sprintf("must have at least %d characters", rule.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters", rule.Want)
	case *kind.Minimum:
		return "must be at least " + formatNumber(rule.Want)
	case *kind.Maximum:
		return "must be at most " + formatNumber(rule.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + formatNumber(rule.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + formatNumber(rule.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + formatNumber(rule.Want)
	}
	return strings.TrimSpace("breaks the schema's rule " + strings.Join(rule.KeywordPath(), "/"))
}

func formatNumber(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}
