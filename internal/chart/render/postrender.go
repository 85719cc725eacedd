package render

import (
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

// applyPatches rewrites only the documents that patches match. It runs before
// hooks are told from other objects, so a patch can change a hook's events or weight.
func applyPatches(documents []document, patches []Patch, namespace string, warnings *warningLog) ([]document, error) {
	if len(patches) == 0 {
		return documents, nil
	}
	p := patcher{namespace: namespace}
	for index, patch := range patches {
		edits, err := parsePatch(patch)
		if err = yamlslip.Check([]byte(patch.Patch), err); err != nil {
			return nil, fault.Permanent(ReasonPatchFailed,
				"patches[%d] is not valid: %s; correct or remove it", index, withoutDump(err))
		}
		for _, next := range edits {
			next.index = index
			p.edits = append(p.edits, &next)
		}
	}
	kept, err := p.patchDocuments(documents)
	if err != nil {
		return nil, err
	}
	for _, next := range p.edits {
		if !next.matched && !patches[next.index].Optional {
			warnings.add(fmt.Sprintf("patches[%d] changes nothing: no object matches %s", next.index, next.target.describe()))
		}
	}
	return kept, nil
}

func forceNamespace(documents []document, namespace string) ([]document, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"namespace":%q}}`, namespace)
	merge := func(object []byte) ([]byte, error) { return jsonpatch.MergePatch(object, patch) }
	move := &edit{selector: must(NewSelector(Target{})), apply: merge}
	return patcher{namespace: namespace, edits: []*edit{move}}.patchDocuments(documents)
}

type patcher struct {
	namespace string
	edits     []*edit
}

func (p patcher) patchDocuments(documents []document) (kept []document, err error) {
	for _, next := range documents {
		text, err := p.patchDocument(next)
		if err != nil {
			return nil, err
		}
		if text != "" {
			kept = append(kept, document{path: next.path, text: text, rewritten: next.rewritten || text != next.text})
		}
	}
	return kept, nil
}

// patchDocument returns the document's new text, which is empty if it is deleted.
func (p patcher) patchDocument(original document) (string, error) {
	object, err := parseObject(original.complete())
	if err != nil {
		return "", invalidOutput(fmt.Errorf("YAML parse error on %s: %w", original.path, yamlslip.Explain([]byte(original.text), err)))
	}
	object, touched, err := p.patchObject(object)
	switch {
	case err != nil:
		return "", err
	case !touched:
		return original.text, nil
	case object == nil:
		return "", nil
	}
	text, err := object.String()
	if err != nil {
		return "", fault.Permanent(ReasonPatchFailed,
			"cannot write %s after patching: %s; correct its patches", original.path, withoutDump(err))
	}
	return text, nil
}

// parseObject returns nil for a document that holds only comments.
func parseObject(text string) (*kyaml.RNode, error) {
	var root kyaml.Node
	if err := kyaml.Unmarshal([]byte(text), &root); err != nil || len(root.Content) == 0 {
		return nil, err
	}
	object := kyaml.NewRNode(root.Content[0])
	// Selectors must see labels that an alias or a merge key supplies.
	return object, object.DeAnchor()
}

// patchObject applies the edits in order, and returns nil if one deletes the object.
func (p patcher) patchObject(object *kyaml.RNode) (_ *kyaml.RNode, touched bool, err error) {
	if object == nil || object.YNode().Kind != kyaml.MappingNode {
		return object, false, nil
	}
	if items := object.Field("items"); items != nil && strings.HasSuffix(object.GetKind(), "List") {
		touched, err = p.patchItems(object, items.Value.YNode())
		return object, touched, err
	}
	for _, next := range p.edits {
		if object == nil || !next.selector.matchesNode(object, p.namespace) {
			continue
		}
		next.matched, touched = true, true
		kind, name := object.GetKind(), object.GetName()
		if object, err = next.applyTo(object); err != nil {
			return nil, false, fault.Permanent(ReasonPatchFailed,
				"patches[%d] does not apply to %s %s: %s; correct the patch or narrow its target", next.index, kind, name,
				withoutDump(err))
		}
	}
	return object, touched, nil
}

func (p patcher) patchItems(list *kyaml.RNode, items *kyaml.Node) (anyTouched bool, err error) {
	var kept []*kyaml.Node
	for _, item := range items.Content {
		object := kyaml.NewRNode(item)
		if item.Kind == kyaml.MappingNode && object.GetKind() == "" && object.GetApiVersion() == "" { // As in a ConfigMapList.
			object.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
			object.SetApiVersion(list.GetApiVersion())
		}
		object, touched, err := p.patchObject(object)
		if err != nil {
			return false, err
		}
		anyTouched = anyTouched || touched
		if object != nil {
			kept = append(kept, object.YNode())
		}
	}
	items.Content = kept
	return anyTouched, nil
}
