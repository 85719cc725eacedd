package render

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	// Both versions stay. Version 5 refuses to replace a missing key, which Kustomize accepts. Version 4's
	// CreateMergePatch rounds integers above 2^53, so package cluster makes its patches with version 5.
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"pawl.dev/pawl/internal/kube/manifest"
)

// edit is one document of a Patch, ready to apply.
type edit struct {
	target   Target
	selector Selector
	apply    transform
	// index is the position of its Patch in the request.
	index   int
	matched bool
}

// transform returns the changed object, or nil to delete it. Both are JSON, so
// that a scalar keeps the type that Kubernetes would give it: Kustomize's own
// reading of YAML turns no into a string and a date into a timestamp.
type transform func(object []byte) ([]byte, error)

// parsePatch returns an edit for each document of the patch. A list is JSON
// 6902 and a map is a strategic merge.
func parsePatch(patch Patch) ([]edit, error) {
	var edits []edit
	decoder := kyaml.NewDecoder(strings.NewReader(patch.Patch))
	for {
		var document kyaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if node := kyaml.NewRNode(document.Content[0]); !node.IsTaggedNull() {
			next, err := parseEdit(node, patch.Target)
			if err != nil {
				return nil, err
			}
			edits = append(edits, next)
		}
	}
	if len(edits) == 0 {
		return nil, errors.New("it is empty")
	}
	return edits, nil
}

func parseEdit(node *kyaml.RNode, target *Target) (parsed edit, err error) {
	encoded, err := toJSON(node)
	if err != nil {
		return edit{}, err
	}
	switch node.YNode().Kind {
	case kyaml.SequenceNode:
		if target == nil {
			return edit{}, errors.New("a JSON 6902 patch needs a target")
		}
		parsed.apply, err = jsonPatch(encoded)
	case kyaml.MappingNode:
		if target == nil {
			if target, err = ownTarget(node); err != nil {
				return edit{}, err
			}
		}
		parsed.apply, err = strategicMerge(encoded)
	default:
		err = errors.New("it is neither a partial object nor a list of JSON 6902 operations")
	}
	if err != nil {
		return edit{}, err
	}
	parsed.target = *target
	parsed.selector, err = NewSelector(*target)
	return parsed, err
}

// ownTarget selects the object that a strategic-merge patch names.
func ownTarget(patch *kyaml.RNode) (*Target, error) {
	if patch.GetKind() == "" || patch.GetName() == "" {
		return nil, errors.New("without a target it needs kind and metadata.name")
	}
	group, version := resid.ParseGroupVersion(patch.GetApiVersion())
	return &Target{
		Group:     regexp.QuoteMeta(group),
		Version:   regexp.QuoteMeta(version),
		Kind:      regexp.QuoteMeta(patch.GetKind()),
		Name:      regexp.QuoteMeta(patch.GetName()),
		Namespace: regexp.QuoteMeta(patch.GetNamespace()),
	}, nil
}

func strategicMerge(encoded []byte) (transform, error) {
	patch, err := kyaml.Parse(string(encoded))
	if err != nil {
		return nil, err
	}
	// These fields say what the patch is for, and never rename an object.
	for _, field := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		last := len(field) - 1
		if err := patch.PipeE(kyaml.Lookup(field[:last]...), kyaml.Clear(field[last])); err != nil {
			return nil, err
		}
	}
	return func(before []byte) ([]byte, error) {
		object, err := kyaml.Parse(string(before))
		if err != nil {
			return nil, err
		}
		merged, err := patchstrategicmerge.Filter{Patch: patch.Copy()}.Filter([]*kyaml.RNode{object})
		if err != nil || len(merged) == 0 || merged[0].IsNilOrEmpty() {
			return nil, err
		}
		quoteOnlyStrings(merged[0].YNode())
		return toJSON(merged[0])
	}, nil
}

// quoteOnlyStrings repairs a merge, which gives a new value the old one's
// quoting and so would turn the string "1" into a number.
func quoteOnlyStrings(node *kyaml.Node) {
	node.Style = 0
	if node.Kind == kyaml.ScalarNode && node.Tag == kyaml.NodeTagString {
		node.Style = kyaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteOnlyStrings(child)
	}
}

func jsonPatch(encoded []byte) (transform, error) {
	operations, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, errors.New("each JSON 6902 operation must be a map with op and path")
	}
	kinds := []string{"add", "remove", "replace", "move", "copy", "test"}
	for i, operation := range operations {
		if _, err := operation.Path(); err != nil || !slices.Contains(kinds, operation.Kind()) {
			return nil, fmt.Errorf("operation %d needs a path, and an op of add, remove, replace, move, copy or test", i)
		}
	}
	return operations.Apply, nil
}

// applyTo returns the changed object, or nil if the edit deletes it.
func (e edit) applyTo(object *kyaml.RNode) (*kyaml.RNode, error) {
	before, err := toJSON(object)
	if err != nil {
		return nil, err
	}
	after, err := e.apply(before)
	if err != nil || after == nil {
		return nil, err
	}
	text, err := yaml.JSONToYAML(after)
	if err != nil {
		return nil, err
	}
	return kyaml.Parse(string(text))
}

func toJSON(node *kyaml.RNode) ([]byte, error) {
	text, err := node.String()
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON([]byte(text))
}

// Selector is a compiled Target.
type Selector struct {
	identity            *types.SelectorRegex
	labels, annotations labels.Selector
}

// NewSelector compiles a target.
func NewSelector(target Target) (m Selector, err error) {
	kind := resid.Gvk{Group: target.Group, Version: target.Version, Kind: target.Kind}
	id := resid.ResId{Gvk: kind, Name: target.Name, Namespace: target.Namespace}
	m.identity, err = types.NewSelectorRegex(&types.Selector{ResId: id})
	if err != nil {
		return m, fmt.Errorf("its target: %w", err)
	}
	if m.labels, err = labels.Parse(target.LabelSelector); err != nil {
		return m, fmt.Errorf("its labelSelector: %w", err)
	}
	if m.annotations, err = labels.Parse(target.AnnotationSelector); err != nil {
		return m, fmt.Errorf("its annotationSelector: %w", err)
	}
	return m, nil
}

// matches takes an object that names no namespace to be in the release's.
func (m Selector) matchesNode(object *kyaml.RNode, releaseNamespace string) bool {
	kind := resid.GvkFromNode(object)
	namespace := object.GetNamespace()
	if namespace == "" && !kind.IsClusterScoped() {
		namespace = releaseNamespace
	}
	return m.identity.MatchGvk(kind) && m.identity.MatchName(object.GetName()) && m.identity.MatchNamespace(namespace) &&
		m.labels.Matches(labels.Set(object.GetLabels())) && m.annotations.Matches(labels.Set(object.GetAnnotations()))
}

func (t Target) describe() string {
	var parts []string
	for _, field := range [][2]string{
		{"group", t.Group}, {"version", t.Version}, {"kind", t.Kind}, {"name", t.Name}, {"namespace", t.Namespace},
		{"labelSelector", t.LabelSelector}, {"annotationSelector", t.AnnotationSelector},
	} {
		if field[1] != "" {
			parts = append(parts, field[0]+": "+field[1])
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// Matches judges an object that has been given its namespace.
func (m Selector) Matches(object *manifest.Object) bool {
	kind := object.GroupVersionKind()
	return m.identity.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
		m.identity.MatchName(object.GetName()) && m.identity.MatchNamespace(object.GetNamespace()) &&
		m.labels.Matches(labels.Set(object.GetLabels())) && m.annotations.Matches(labels.Set(object.GetAnnotations()))
}
