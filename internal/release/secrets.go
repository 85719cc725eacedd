package release

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/common"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/records"
)

var (
	sourceComment = regexp.MustCompile(`(?m)^# Source: .*`)
	subchartPath  = regexp.MustCompile(`(?m)^# Source: [^/\n]+/charts/`)
	// secretLookup also matches a lookup whose kind is not a literal.
	secretLookup = regexp.MustCompile(`\blookup\s+\S+\s+(\\?"Secret|[$.(])`)
)

// LearnSecrets teaches a redactor what to hide of a record, whose objects and hooks are given.
// A record with no trace counts as one whose trace failed, unless nothing secret can have gone into it.
func LearnSecrets(
	secrets *redact.Redactor, intent *Intent, history records.History, record *records.Record, objects []*manifest.Object,
) {
	for _, secret := range record.Secrets {
		secrets.Add(secret)
	}
	if record.Revision == 0 { // It was rendered only to be compared.
		for _, object := range objects {
			secrets.AddObject(object.Object)
		}
		return
	}
	revision := redact.Revision{Output: redact.Output{Objects: objects, Notes: record.Info.Notes}}
	revision.Sources = func() []string { return sourcesOf(record, intent) }
	hadSecretValues := func(entry records.Entry) bool { return entry.Operation != nil && entry.Operation.SecretValues }
	switch {
	case record.Trace != nil:
		revision.Trace = *record.Trace
	case len(record.Secrets) > 0 || intent.HasSecretValues() || slices.ContainsFunc(history, hadSecretValues):
		revision.Trace.Failed = true
	default:
		// A record lacks the templates of subcharts, which may look up a Secret too. Names are seldom made from one.
		chart := storedChartOf(record)
		looksUp := slices.ContainsFunc(append(chart.texts(), string(record.Config)), secretLookup.MatchString)
		revision.Trace.Failed = looksUp || len(chart.Metadata.Dependencies) > 0 || subchartPath.MatchString(record.Manifest)
		if !looksUp {
			revision.Sources = nil
		}
	}
	secrets.AddRevision(revision)
}

// storedChart is the part of a record's chart that can reach its output.
type storedChart struct {
	Metadata struct {
		Name, Version, AppVersion string
		Dependencies              []json.RawMessage
	}
	Templates, Files []common.File
	Values           json.RawMessage
}

func storedChartOf(record *records.Record) (chart storedChart) {
	_ = json.Unmarshal(record.Chart, &chart) // What cannot be read vouches for no word.
	return chart
}

func (c storedChart) texts() []string {
	texts := []string{c.Metadata.Name, c.Metadata.Version, c.Metadata.AppVersion, string(c.Values)}
	for _, file := range slices.Concat(c.Templates, c.Files) {
		texts = append(texts, string(file.Data))
	}
	return texts
}

// sourcesOf returns the texts that a record was rendered from. It has the stored values only if the record lists the secret ones.
func sourcesOf(record *records.Record, intent *Intent) []string {
	texts := slices.Concat(storedChartOf(record).texts(), sourceComment.FindAllString(record.Manifest, -1))
	texts = append(texts, strconv.Itoa(record.Revision))
	for _, layer := range intent.Values {
		texts = append(texts, string(layer.Text), layer.Set, layer.SetString)
	}
	var add func(value any)
	add = func(value any) {
		switch value := value.(type) {
		case values.Values:
			for key, child := range value {
				texts = append(texts, key)
				add(child)
			}
		case []any:
			for _, child := range value {
				add(child)
			}
		case string:
			if record.Trace != nil || len(record.Secrets) > 0 {
				texts = append(texts, value)
			}
		}
	}
	add(record.Values())
	return texts
}
