package render

import (
	"encoding/json"
	"fmt"
	"regexp"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Kustomize needs a name, so an object with only a generateName has that and this for the time being.
const namePlaceholder = "pawl-generated-%05d"

var placeholderInName = regexp.MustCompile(`pawl-generated-\d{5}`)

// forKustomize names each object, and unpacks the lists, whose hook annotations Kustomize would drop.
func forKustomize(documents [][]byte) (objects [][]byte, _ error) {
	for _, document := range documents {
		parts, err := manifest.ParseHook(string(document), "the chart's output")
		if err != nil {
			return nil, err
		}
		for _, object := range parts {
			if object.GetName() == "" && object.GetGenerateName() != "" {
				object.SetName(object.GetGenerateName() + fmt.Sprintf(namePlaceholder, len(objects)))
			}
			text, _ := json.Marshal(object.Object) // It came from JSON.
			objects = append(objects, text)
		}
	}
	return objects, nil
}

// afterKustomize turns a placeholder back into a generateName, with any prefix or suffix that it has been given.
func afterKustomize(document []byte) []byte {
	object := &manifest.Object{}
	if !placeholderInName.Match(document) || object.UnmarshalJSON(document) != nil ||
		!placeholderInName.MatchString(object.GetName()) {
		return document
	}
	object.SetGenerateName(placeholderInName.ReplaceAllString(object.GetName(), ""))
	object.SetName("")
	text, _ := json.Marshal(object.Object) // It came from JSON.
	return text
}
