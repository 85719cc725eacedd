package render

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"pawl.dev/pawl/internal/yamlslip"
)

const (
	separator  = "---"
	whitespace = " \t\r\n\f"
)

var documentKey = regexp.MustCompile(`<document \d+>`)

// document is one YAML document of a rendered template.
type document struct {
	path, text string
	// rewritten means that a patch made text, which then ends in its own newline.
	rewritten bool
}

// complete adds the newline that a manifest would, which is part of a final block scalar.
func (d document) complete() string {
	if d.rewritten {
		return d.text
	}
	return d.text + "\n"
}

// splitDocuments orders documents by path and position. It cuts where Helm 4.2
// does, dropping the whitespace around a separator; the linked Helm keeps some.
func splitDocuments(files map[string]string) []document {
	var documents []document
	for _, path := range slices.Sorted(maps.Keys(files)) {
		rest := strings.TrimPrefix(strings.TrimLeft(files[path], whitespace), separator)
		for rest != "" {
			text, after, more := strings.Cut(strings.TrimLeft(rest, whitespace), "\n"+separator)
			if more {
				text = strings.TrimRight(text, whitespace)
			}
			if strings.TrimSpace(text) != "" {
				documents = append(documents, document{path: path, text: text})
			}
			rest = after
		}
	}
	return documents
}

// assemble sorts documents into the manifest and the hooks. Helm's sorter gets
// each as a file of its own, so that it has nothing left to cut.
func assemble(documents []document) (string, []*releasev1.Hook, error) {
	byKey, files := map[string]document{}, map[string]string{}
	for i, next := range documents {
		key := fmt.Sprintf("<document %09d>", i)
		byKey[key], files[key] = next, next.text
		// After two separators in a row, the second is part of the text.
		if text, ok := strings.CutPrefix(next.text, separator); ok {
			files[key] = "#\n" + text
		}
	}
	hooks, objects, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		message := err.Error()
		if key := documentKey.FindString(message); key != "" {
			if slip := yamlslip.Find([]byte(byKey[key].text)); slip != nil {
				message = fmt.Sprintf("YAML parse error on %s: in its output, %v", key, slip)
			}
			message = strings.Replace(message, key, byKey[key].path, 1)
		}
		return "", nil, invalidOutput(errors.New(message))
	}

	var manifest strings.Builder
	for _, object := range objects {
		source := byKey[object.Name]
		fmt.Fprintf(&manifest, "---\n# Source: %s\n%s", source.path, source.complete())
	}
	for _, hook := range hooks {
		source := byKey[hook.Path]
		hook.Path, hook.Manifest = source.path, source.text
	}
	return manifest.String(), hooks, nil
}
