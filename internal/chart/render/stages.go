package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/yamlslip"
)

// PostRender is what a Helm post-renderer that is built on Kustomize does. Unlike Patches, it keeps Kustomize's
// reading of YAML, in which no is a string, since releases that were made in that way must come out the same.
// Records hold a digest of its JSON, so a new field must be left out when empty.
type PostRender struct {
	// Stages run in order.
	Stages []Stage `json:"stages,omitempty"`
	// Labels and Annotations then go on each object's own metadata.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// OriginLabels go on last, and on the objects of crds/ too.
	OriginLabels map[string]string `json:"originLabels,omitempty"`
	Hooks        HookHandling      `json:"hooks,omitempty"`
}

// Stage is one run of Kustomize.
type Stage struct {
	Patches []types.Patch `json:"patches,omitempty"`
	Images  []types.Image `json:"images,omitempty"`
}

// HookHandling says whether hooks are post-rendered.
type HookHandling string

// The choices, as Helm has them.
const (
	WithHooks    HookHandling = ""
	HooksApart   HookHandling = "separate"
	WithoutHooks HookHandling = "nohooks"
)

// documentAnnotation has the index of an object's document for as long as Kustomize has the object.
const documentAnnotation = "pawl.dev/document"

func (p *PostRender) apply(chartName string, documents []document, asHelm3 bool) (result []document, err error) {
	var objects, hooks []*kyaml.RNode
	var unnamed int
	for i, next := range documents {
		parsed, err := parseForKustomize(next, i, &unnamed, asHelm3)
		if err != nil {
			return nil, invalidOutput(fmt.Errorf("YAML parse error on %s: %w", next.path, yamlslip.Explain([]byte(next.text), err)))
		}
		isHook := len(parsed) > 0 && parsed[0].GetAnnotations()[releasev1.HookAnnotation] != ""
		switch {
		case !isHook || p.Hooks == WithHooks:
			objects = append(objects, parsed...)
		case p.Hooks == HooksApart:
			hooks = append(hooks, parsed...)
		default:
			result = append(result, next)
		}
	}
	for _, group := range [][]*kyaml.RNode{objects, hooks} {
		for i := 0; i < len(p.Stages) && len(group) > 0; i++ {
			if group, err = p.Stages[i].run(group); err != nil {
				return nil, fault.Permanent(ReasonPatchFailed, "postRenderers[%d] fails: %s; correct it", i, withoutObjects(err))
			}
		}
		for _, object := range group {
			origin := path.Join(chartName, kustomizeOutput) // A patch may have replaced all annotations.
			if i, err := strconv.Atoi(object.GetAnnotations()[documentAnnotation]); err == nil && uint(i) < uint(len(documents)) {
				origin = documents[i].path
			}
			text, err := p.finish(object)
			if err != nil {
				return nil, invalidOutput(fmt.Errorf("cannot post-render %s: %s", origin, withoutObjects(err)))
			}
			result = append(result, document{path: origin, text: text, rewritten: true})
		}
	}
	slices.SortStableFunc(result, func(a, b document) int { return cmp.Compare(a.path, b.path) })
	return result, nil
}

// parseForKustomize returns the objects of a document, with lists unpacked, and each with a name. unnamed counts those that had none.
func parseForKustomize(next document, index int, unnamed *int, asHelm3 bool) ([]*kyaml.RNode, error) {
	text := next.text // Helm 4 adds no newline here, which shows in a final block scalar.
	if asHelm3 {
		text = next.complete()
	}
	objects, err := (&kio.ByteReader{Reader: strings.NewReader(text), OmitReaderAnnotations: true, DisableUnwrapping: true}).Read()
	if err == nil && len(objects) == 1 && strings.HasSuffix(objects[0].GetKind(), "List") && objects[0].Field("items") != nil {
		objects, err = unpackList(next)
	}
	for i := 0; i < len(objects) && err == nil; i++ {
		object := objects[i]
		if stem, _ := object.GetString("metadata.generateName"); stem != "" && object.GetName() == "" {
			*unnamed++
			err = object.SetName(stem + fmt.Sprintf(namePlaceholder, *unnamed))
		}
		err = cmp.Or(err, object.PipeE(kyaml.SetAnnotation(documentAnnotation, strconv.Itoa(index))))
	}
	return objects, err
}

// unpackList gives each item the kind and the hook annotations that it has from its list.
func unpackList(list document) ([]*kyaml.RNode, error) {
	items, err := manifest.ParseHook(list.complete(), list.path)
	objects := make([]*kyaml.RNode, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		objects[i], err = kyaml.FromMap(items[i].Object)
	}
	return objects, err
}

func (s Stage) run(objects []*kyaml.RNode) ([]*kyaml.RNode, error) {
	const input = "rendered.yaml"
	text, err := kio.StringAll(objects)
	if err != nil {
		return nil, err
	}
	// It holds only plain values.
	kustomization, _ := json.Marshal(types.Kustomization{Resources: []string{input}, Patches: s.Patches, Images: s.Images})
	files := filesys.MakeFsInMemory()
	if err := cmp.Or(files.WriteFile(input, []byte(text)), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return built.ToRNodeSlice(), nil
}

// finish gives an object its labels and annotations, and returns its text.
func (p *PostRender) finish(object *kyaml.RNode) (string, error) {
	err := object.DeAnchor()
	for _, labels := range []map[string]string{p.Labels, p.OriginLabels} {
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			err = cmp.Or(err, object.PipeE(kyaml.SetLabel(key, labels[key])))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		err = cmp.Or(err, object.PipeE(kyaml.SetAnnotation(key, p.Annotations[key])))
	}
	if err = cmp.Or(err, object.PipeE(kyaml.ClearAnnotation(documentAnnotation)), kyaml.ClearEmptyAnnotations(object)); err != nil {
		return "", err
	}
	encoded, err := object.MarshalJSON()
	if err == nil {
		encoded, err = encodeDocuments([][]byte{afterKustomize(encoded)})
	}
	return string(bytes.TrimPrefix(encoded, []byte(separator+"\n"))), err
}
