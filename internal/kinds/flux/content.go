package flux

import (
	"cmp"
	"fmt"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/release"
)

// valueLayers puts spec.values on top, and also under each targetPath, which can so reach into its maps and lists.
func valueLayers(spec helmv2.HelmReleaseSpec) (layers []release.ValueLayer) {
	var inline []release.ValueLayer
	if spec.Values != nil {
		inline = []release.ValueLayer{{Field: "spec.values", Text: spec.Values.Raw, Again: true}}
	}
	for i, from := range spec.ValuesFrom {
		if from.TargetPath != "" {
			layers = append(layers, inline...)
		}
		layers = append(layers, release.ValueLayer{
			Field: fmt.Sprintf("spec.valuesFrom[%d]", i), SetPath: from.TargetPath, Literal: from.Literal,
			From: &v1alpha1.ValuesSource{Kind: from.Kind, Name: from.Name, Key: from.ValuesKey, Optional: from.Optional},
		})
	}
	return append(layers, inline...)
}

var hookHandlings = map[string]render.HookHandling{
	"combined": render.WithHooks, "separate": render.HooksApart, "nohooks": render.WithoutHooks,
}

func (f *FrontEnd) postRenderOf(declared *helmv2.HelmRelease) *render.PostRender {
	spec := declared.Spec
	common := ptr.Deref(spec.CommonMetadata, helmv2.Metadata{})
	result := &render.PostRender{
		Labels: common.Labels, Annotations: common.Annotations, OriginLabels: originLabels(declared),
		Hooks: hookHandlings[spec.PostRenderStrategy],
	}
	if spec.PostRenderStrategy == "" && f.Gates[GateHelm3Defaults] {
		result.Hooks = render.WithoutHooks
	}
	for _, renderer := range spec.PostRenderers {
		result.Stages = append(result.Stages, stageOf(cmp.Or(renderer.Kustomize, &helmv2.Kustomize{})))
	}
	return result
}

func originLabels(declared *helmv2.HelmRelease) map[string]string {
	return map[string]string{helmv2.NameLabel: declared.Name, helmv2.NamespaceLabel: declared.Namespace}
}

func stageOf(kustomize *helmv2.Kustomize) (stage render.Stage) {
	for _, patch := range kustomize.Patches {
		var target *types.Selector
		if of := patch.Target; of != nil {
			kind := resid.Gvk{Group: of.Group, Version: of.Version, Kind: of.Kind}
			target = &types.Selector{
				ResId:         resid.ResId{Gvk: kind, Name: of.Name, Namespace: of.Namespace},
				LabelSelector: of.LabelSelector, AnnotationSelector: of.AnnotationSelector,
			}
		}
		stage.Patches = append(stage.Patches, types.Patch{Patch: patch.Patch, Target: target})
	}
	for _, image := range kustomize.Images {
		stage.Images = append(stage.Images,
			types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	return stage
}
