package prepare

import (
	"encoding/base64"
	"encoding/json"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/resolve"
)

// verbatimAnnotation marks an object that is meant to hold encrypted text or a Git LFS pointer, for a program that reads it.
const verbatimAnnotation = "pawl.dev/verbatim"

// checkContent refuses a revision that would deploy a placeholder for what its author meant.
func (c *checker) checkContent(supplied values.Values) error {
	if path := values.Inexact(supplied); path != "" {
		return fault.Permanent(release.ReasonValuesInvalid,
			"the number at %s is 2^53 or more, where Helm loses digits; quote it, or give it through set", path)
	}
	if stored := c.draft.Record.Chart; values.BytesHaveCiphertext(stored) {
		var chart struct {
			Defaults values.Values `json:"values"`
		}
		_ = json.Unmarshal(stored, &chart) // The renderer wrote it.
		if err := resolve.CheckDecrypted(values.Merge(chart.Defaults, supplied), "the chart's values.yaml"); err != nil {
			return err
		}
	}
	for _, object := range c.draft.Everything() {
		if err := checkPlainText(object); err != nil {
			return err
		}
	}
	return nil
}

// checkPlainText judges a chart's files by their effect, since a chart may hold encrypted ones that no template reads.
func checkPlainText(object *manifest.Object) error {
	if manifest.Annotation(object, verbatimAnnotation) == "true" {
		return nil
	}
	const otherwise = `, or annotate the object with ` + verbatimAnnotation + `: "true" if that is meant`
	if path := findText(object, values.HasCiphertext); path != "" {
		return fault.Permanent(manifest.ReasonInvalid, "%s of %s is encrypted by SOPS, and %s%s",
			path, manifest.KeyOf(object), resolve.DecryptRemedy, otherwise)
	}
	if path := findText(object, values.HasLFSPointer); path != "" {
		return fault.Permanent(manifest.ReasonInvalid,
			"%s of %s is a Git LFS pointer, and not the file; put the file itself in the chart%s",
			path, manifest.KeyOf(object), otherwise)
	}
	return nil
}

// findText returns the path of a text that matches, as it is or once its base64 is decoded, or "".
func findText(object *manifest.Object, matches func(string) bool) string {
	return values.Find(object.Object, values.IsEncryptedObject, func(scalar any) bool {
		text, _ := scalar.(string)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = string(decoded)
		}
		return matches(text)
	})
}
