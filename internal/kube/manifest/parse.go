package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/fault"
)

// ReasonInvalid marks rendered text that is not a set of Kubernetes objects.
const ReasonInvalid fault.Reason = "ManifestInvalid"

// Parse reads YAML documents, or a stream of JSON ones, in order. It passes over empty ones and unpacks lists. An object
// may have a generateName and no name. origin names the text in errors, for documents that have no "# Source:" comment.
func Parse(text, origin string) ([]*Object, error) { return Parsed(nil).Parse(text, origin) }

// Parsed holds objects by the digest of their document. Most documents of a revision are also in the one before it.
type Parsed map[[sha256.Size]byte][]*Object

// Parse returns the very objects that it has returned before for an equal document. A nil Parsed remembers nothing.
func (p Parsed) Parse(text, origin string) ([]*Object, error) {
	var objects []*Object
	for document, err := range documents(text) {
		digest := sha256.Sum256(document)
		found, known := p[digest]
		if err == nil && !known {
			found, err = parseDocument(document)
			for _, object := range found {
				err = cmp.Or(err, checkMetadata(object))
			}
		}
		if err != nil {
			return nil, invalid(cmp.Or(sourceOf(string(document)), origin), err)
		}
		if p != nil && !known {
			p[digest] = found
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// ParseHook is Parse that leaves it to Check to refuse an object, since Helm looks at a hook only when it is due.
func ParseHook(text, origin string) ([]*Object, error) {
	var objects []*Object
	for document, err := range documents(text) {
		var found []*Object
		if err == nil {
			found, err = parseDocument(document)
		}
		if err != nil {
			return nil, invalid(origin, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Check refuses an object that Parse would.
func Check(object *Object, origin string) error {
	if err := checkMetadata(object); err != nil {
		return invalid(origin, err)
	}
	return nil
}

func invalid(origin string, cause error) error {
	return fault.Permanent(ReasonInvalid, "%s: %w; correct the chart or its values", origin, cause)
}

func documents(text string) iter.Seq2[[]byte, error] {
	text = strings.TrimPrefix(text, "\ufeff")
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // The reader can lose a long last line that has none.
	}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	return func(yield func([]byte, error) bool) {
		for {
			document, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			for _, part := range splitJSON(document) {
				if !yield(part, err) || err != nil {
					return
				}
			}
		}
	}
}

// splitJSON parts a document that is a stream of JSON values, of which a YAML parser would read only the first.
func splitJSON(document []byte) (parts [][]byte) {
	if !utilyaml.IsJSONBuffer(document) {
		return [][]byte{document}
	}
	for decoder := json.NewDecoder(bytes.NewReader(document)); decoder.More(); {
		var part json.RawMessage
		if decoder.Decode(&part) != nil {
			return [][]byte{document}
		}
		parts = append(parts, part)
	}
	return parts
}

func sourceOf(document string) string {
	_, rest, _ := strings.Cut(document, "# Source: ")
	path, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(path)
}

func parseDocument(document []byte) (_ []*Object, err error) {
	if !json.Valid(document) { // Not all of JSON's escapes are YAML's.
		if document, err = yaml.YAMLToJSON(document); err != nil {
			return nil, err
		}
	}
	var content any
	if err := utiljson.Unmarshal(document, &content); err != nil {
		return nil, err
	}
	return appendContent(nil, content, nil)
}

// appendContent adds an object, or the items of a list. list is the one that holds content, or nil.
func appendContent(objects []*Object, content any, list *Object) (_ []*Object, err error) {
	if content == nil {
		return objects, nil
	}
	fields, isMap := content.(map[string]any)
	if !isMap {
		return nil, errors.New("a document is not an object")
	}
	object := &Object{Object: fields}
	if list != nil {
		inherit(object, list)
	}
	if !isList(object) {
		return append(objects, object), nil
	}
	items, isSequence := fields["items"].([]any)
	if entries, isMap := fields["items"].(map[string]any); !isSequence && fields["items"] != nil && (!isMap || len(entries) > 0) {
		return nil, fmt.Errorf("the items of a %s are not a list", object.GetKind())
	}
	for _, item := range items {
		if objects, err = appendContent(objects, item, object); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// isList tells a ConfigMapList from a custom resource such as an AllowList, which has a name, and no objects as its items.
func isList(object *Object) bool {
	kind := object.GetKind()
	if !strings.HasSuffix(kind, "List") {
		return false
	}
	content, hasItems := object.Object["items"]
	items, isSequence := content.([]any)
	holdsObjects := hasItems && (isSequence || content == nil) && !slices.ContainsFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		return item != nil && fields["metadata"] == nil
	})
	return kind == "List" || holdsObjects || (object.GetName() == "" && object.GetGenerateName() == "")
}

// inherit gives an item the type that its list implies, and shows on it that its list is a hook.
func inherit(item, list *Object) {
	if item.GetKind() == "" && item.GetAPIVersion() == "" {
		item.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
		item.SetAPIVersion(list.GetAPIVersion())
	}
	metadata, _ := item.Object["metadata"].(map[string]any)
	if Annotation(list, releasev1.HookAnnotation) == "" || (metadata == nil && !isList(item)) {
		return
	}
	if metadata != nil && metadata["annotations"] == nil {
		delete(metadata, "annotations")
	}
	for _, name := range []string{releasev1.HookAnnotation, releasev1.HookDeleteAnnotation, releasev1.HookWeightAnnotation} {
		unstructured.RemoveNestedField(item.Object, "metadata", "annotations", name) // Helm reads only the list's.
		if value := Annotation(list, name); value != "" {
			_ = unstructured.SetNestedField(item.Object, value, "metadata", "annotations", name) // Check refuses what is no map.
		}
	}
}

// checkMetadata refuses what the accessors of an Object would silently read as empty.
func checkMetadata(object *Object) error {
	if object.GroupVersionKind().Version == "" || object.GetKind() == "" {
		return errors.New("an object lacks its apiVersion or kind")
	}
	metadata, _ := object.Object["metadata"].(map[string]any)
	name, isText := metadata["name"].(string)
	if (!isText && metadata["name"] != nil) || name+object.GetGenerateName() == "" {
		return fmt.Errorf("a %s has no text in metadata.name", object.GetKind())
	}
	if _, isText := metadata["namespace"].(string); !isText && metadata["namespace"] != nil {
		return fmt.Errorf("metadata.namespace of %s is not text, so quote it", KeyOf(object))
	}
	for _, field := range []string{"labels", "annotations"} {
		entries, isMap := metadata[field].(map[string]any)
		if !isMap && metadata[field] != nil {
			return fmt.Errorf("metadata.%s of %s is not a map", field, KeyOf(object))
		}
		for name, value := range entries {
			if value == nil {
				entries[name] = "" // As the API server reads it.
			} else if _, isText := value.(string); !isText {
				return fmt.Errorf("metadata.%s[%s] of %s is not text, so quote it", field, name, KeyOf(object))
			}
		}
	}
	return nil
}
