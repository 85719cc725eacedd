package records

import (
	"encoding/base32"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"pawl.dev/pawl/internal/fault"
)

// The summary of an operation is what still matters once it has ended. It is repeated in
// labels, because helm test rewrites the head without its annotations.
const (
	// labelReusesValues is in every summary.
	labelReusesValues = labelPrefix + "reuses-values"
	labelSecretValues = labelPrefix + "secret-values"
	labelRequested    = labelPrefix + "requested"
	labelRefresh      = labelPrefix + "refresh"
	labelCommit       = labelPrefix + "commit"
	labelArchive      = labelPrefix + "archive"
	labelFailure      = labelPrefix + "failure"
	// labelLists starts the numbered labels that hold the pieces of a summaryLists.
	labelLists    = labelPrefix + "lists-"
	maxListPieces = 32

	archiveAlgorithm = "sha256:"
)

// labelEncoding gives text that a label can hold. A SHA-256 sum fits into one, which in hexadecimal it does not.
var labelEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// summaryLists holds the texts that few operations have, and that no one label can hold.
type summaryLists struct {
	Resolved    string   `json:"r,omitempty"`
	ForeignCRDs []string `json:"c,omitempty"`
}

func (l summaryLists) addTo(labels map[string]string) {
	var text string
	if l.Resolved != "" || len(l.ForeignCRDs) > 0 {
		encoded, _ := json.Marshal(l) // It holds only text.
		text = labelEncoding.EncodeToString(encoded)
	}
	for i := range maxListPieces {
		length := min(len(text), validation.LabelValueMaxLength)
		labels[labelLists+strconv.Itoa(i)], text = text[:length], text[length:]
	}
}

// parseSummaryLists returns none if they were too long, and so were cut.
func parseSummaryLists(labels map[string]string) (lists summaryLists) {
	var text strings.Builder
	for i := range maxListPieces {
		text.WriteString(labels[labelLists+strconv.Itoa(i)])
	}
	if encoded, err := labelEncoding.DecodeString(text.String()); err != nil || json.Unmarshal(encoded, &lists) != nil {
		return summaryLists{}
	}
	return lists
}

// Abridged reports whether only the summary of the operation is left. Helm has then rewritten the record's body too.
func (o *Operation) Abridged() bool { return o.Verb == "" }

// Complete adds what only Pawl knows of a revision's chart to what its body says.
func (e Entry) Complete(stored Chart) Chart {
	if e.Operation != nil {
		stored.Digest, stored.Commit = e.Operation.Chart.Digest, e.Operation.Chart.Commit
	}
	return stored
}

// summary has an empty text for each label that must be absent.
func (o *Operation) summary() map[string]string {
	labels := map[string]string{
		labelReusesValues: strconv.FormatBool(o.ReusesValues),
		labelSecretValues: flag(o.SecretValues), labelRequested: flag(o.Requested),
		labelRefresh: string(o.Refresh), labelCommit: ifFits(o.Chart.Commit), labelArchive: "", labelFailure: "",
	}
	if sum, err := hex.DecodeString(strings.TrimPrefix(o.Chart.Digest, archiveAlgorithm)); err == nil {
		labels[labelArchive] = ifFits(labelEncoding.EncodeToString(sum))
	}
	if o.Failure != nil {
		labels[labelFailure] = ifFits(string(o.Failure.Reason))
	}
	summaryLists{o.Resolved, o.ForeignCRDs}.addTo(labels)
	return labels
}

// parseSummary returns nil if the labels hold none.
func parseSummary(labels map[string]string) *Operation {
	if labels[labelReusesValues] == "" {
		return nil
	}
	set := func(name string) bool { return labels[name] == "true" }
	lists := parseSummaryLists(labels)
	operation := &Operation{
		Format: format, Step: Finish, Refresh: Digest(labels[labelRefresh]), Chart: Chart{Commit: labels[labelCommit]},
		ReusesValues: set(labelReusesValues), SecretValues: set(labelSecretValues), Requested: set(labelRequested),
		Resolved: lists.Resolved, ForeignCRDs: lists.ForeignCRDs,
	}
	if sum, err := labelEncoding.DecodeString(labels[labelArchive]); err == nil && len(sum) > 0 {
		operation.Chart.Digest = archiveAlgorithm + hex.EncodeToString(sum)
	}
	if reason := labels[labelFailure]; reason != "" {
		operation.Failure = &Failure{Reason: fault.Reason(reason), Message: "see helm history"}
	}
	return operation
}

func flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

// ifFits returns "" for a text that cannot be a label's value.
func ifFits(text string) string {
	if len(validation.IsValidLabelValue(text)) > 0 {
		return ""
	}
	return text
}
