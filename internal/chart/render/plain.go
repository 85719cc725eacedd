package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

const patchMarker = "_patch."

// quotedValue is how the YAML library shows a piece of a file, which may be secret.
var quotedValue = regexp.MustCompile("`[^`]*`")

// IsManifest reports whether a file's name says that it may hold objects.
func IsManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// IsTemplate reports whether a file is left for Helm to render.
func (y *PlainYAML) IsTemplate(name string) bool {
	return y.Templates && strings.HasPrefix(name, templatesFolder)
}

func (y *PlainYAML) chartFiles() (files []File, err error) {
	byName, err := y.overlaid()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if y.IsTemplate(name) {
			files = append(files, File{Name: name, Data: byName[name].Data})
			continue
		}
		text, err := y.objectsIn(byName[name])
		if err != nil {
			return nil, err
		}
		if len(text) > 0 {
			files = append(files, File{Name: literalFolder + name, Data: text})
		}
	}
	return files, nil
}

// overlaid returns the files by their relative names. Each is itself named by its full path.
func (y *PlainYAML) overlaid() (map[string]File, error) {
	byName := map[string]File{}
	for _, file := range y.Files {
		byName[file.Name] = File{path.Join(y.Dir, file.Name), file.Data}
	}
	for _, overlay := range y.Overlays {
		var patches []File
		for _, file := range overlay.Files {
			if strings.Contains(path.Base(file.Name), patchMarker) {
				patches = append(patches, file)
			} else {
				byName[file.Name] = File{path.Join(overlay.Dir, file.Name), file.Data}
			}
		}
		for _, patch := range patches {
			name := path.Join(path.Dir(patch.Name), strings.Replace(path.Base(patch.Name), patchMarker, ".", 1))
			patch.Name = path.Join(overlay.Dir, patch.Name)
			target, found := byName[name]
			if !found {
				return nil, fault.Permanent(ReasonPatchFailed,
					"%s patches %s, which does not exist; rename or remove the patch", patch.Name, path.Join(y.Dir, name))
			}
			var err error
			if target.Data, err = patchFile(target, patch); err != nil {
				return nil, err
			}
			byName[name] = target
		}
	}
	return byName, nil
}

// patchFile changes the first document of target, and keeps the others.
func patchFile(target, patch File) ([]byte, error) {
	documents, err := decodeFile(target)
	if err != nil {
		return nil, err
	}
	changes, err := decodeFile(patch)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fault.Permanent(ReasonPatchFailed, "%s patches %s, which is empty; remove the patch", patch.Name, target.Name)
	}
	for _, change := range changes {
		if documents[0], err = patchJSON(documents[0], change); err != nil {
			return nil, fault.Permanent(ReasonPatchFailed,
				"%s does not apply to %s: %s; correct the patch", patch.Name, target.Name, withoutDump(err))
		}
	}
	return encodeDocuments(documents)
}

func patchJSON(object, patch []byte) ([]byte, error) {
	if patch[0] == '[' {
		apply, err := jsonPatch(patch)
		if err != nil {
			return nil, err
		}
		return apply(object)
	}
	var kind metav1.TypeMeta
	_ = json.Unmarshal(object, &kind) // What has no kind is merged as plain JSON.
	if builtIn, err := scheme.Scheme.New(kind.GroupVersionKind()); err == nil {
		return strategicpatch.StrategicMergePatch(object, patch, builtIn)
	}
	return jsonpatch.MergePatch(object, patch)
}

// objectsIn passes over other documents, such as values, unless one is an object but for a slip, by which it would be deleted.
func (y *PlainYAML) objectsIn(file File) ([]byte, error) {
	if bytes.HasPrefix(file.Data, []byte("version https://git-lfs")) {
		return nil, fault.Permanent(ReasonYAMLInvalid,
			"%s is a Git LFS pointer, and those are not fetched; commit the file itself, or exclude it", file.Name)
	}
	documents, err := decodeFile(file)
	if err != nil {
		return nil, err
	}
	var objects [][]byte
	for i, document := range documents {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(document, &fields) // A list or a scalar has none.
		has := func(key string) bool { return !slices.Contains([]string{"", "null", `""`}, string(fields[key])) }
		misspelt := slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(key string) bool {
			return key != "apiVersion" && strings.EqualFold(key, "apiVersion")
		})
		switch {
		case has("apiVersion") && has("kind"):
			objects = append(objects, document)
		case has("kind") && has("metadata") && (misspelt || !y.Lenient):
			return nil, fault.Permanent(ReasonYAMLInvalid,
				"%s: document %d has kind and metadata but no apiVersion; add it, or exclude the file", file.Name, i+1)
		case has("apiVersion") && has("metadata"):
			return nil, fault.Permanent(ReasonYAMLInvalid,
				"%s: document %d has apiVersion and metadata but no kind; add it, or exclude the file", file.Name, i+1)
		}
	}
	return encodeDocuments(objects)
}

// decodeFile returns each document that is not empty, as the JSON that kubectl would make of it.
func decodeFile(file File) ([][]byte, error) {
	documents, err := decodeDocuments(bom.Decode(file.Data))
	if err = yamlslip.Check(file.Data, err); err != nil {
		return nil, fault.Permanent(ReasonYAMLInvalid, "%s: %s; correct the file, or exclude it",
			file.Name, quotedValue.ReplaceAllString(strings.TrimPrefix(withoutDump(err), "yaml: "), "a value"))
	}
	return documents, nil
}

func decodeDocuments(text []byte) (documents [][]byte, err error) {
	if documents, isJSON := splitJSON(text); isJSON {
		return documents, nil
	}
	for decoder := yamlv2.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlDocument
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		} else if document.value == nil {
			continue
		}
		encoded, err := yamlv2.Marshal(document.value)
		if err == nil {
			encoded, err = yaml.YAMLToJSON(encoded)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d has a key or a number that JSON cannot hold", len(documents)+1)
		}
		documents = append(documents, encoded)
	}
}

// yamlDocument refuses a repeated apiVersion or kind, by which a forgotten separator would make an object vanish.
type yamlDocument struct{ value any }

func (d *yamlDocument) UnmarshalYAML(decode func(any) error) error {
	var fields yamlv2.MapSlice
	_ = decode(&fields) // A list or a scalar has none.
	seen := map[string]bool{}
	for _, field := range fields {
		if key, _ := field.Key.(string); key == "apiVersion" || key == "kind" {
			if seen[key] {
				return fmt.Errorf("a document has %s twice, as if a --- were missing", key)
			}
			seen[key] = true
		}
	}
	return decode(&d.value)
}

// splitJSON is needed because YAML parsers refuse some JSON, such as "\/" or several objects in a row.
func splitJSON(text []byte) (documents [][]byte, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

// encodeDocuments writes JSON documents as YAML, with sorted keys. Content digests cover this text, so it keeps to
// version 2 of the library, which is also the one that Kubernetes reads with.
func encodeDocuments(documents [][]byte) (text []byte, err error) {
	for _, document := range documents {
		var value any
		if err := utiljson.Unmarshal(document, &value); err != nil {
			return nil, fault.Permanent(ReasonYAMLInvalid, "a document has a number that is too large; quote it")
		}
		encoded, err := yamlv2.Marshal(value)
		if err != nil {
			return nil, fault.Permanent(ReasonYAMLInvalid,
				"a document cannot be written as YAML: %s; correct it", withoutDump(err))
		}
		if bytes.HasSuffix(encoded, []byte("\n\n")) {
			encoded = append(encoded, "#\n"...) // The blank lines are a value's, and Helm would trim or add to them.
		}
		text = append(append(text, separator+"\n"...), encoded...)
	}
	return text, nil
}
