package render

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

// helmVersion is the linked Helm's full version. Helm itself knows only the
// minor one unless its own Makefile built it.
var helmVersion = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "helm.sh/helm/v4" {
				return module.Version
			}
		}
	}
	return common.DefaultCapabilities.HelmVersion.Version
})

// capabilities describes the cluster as it will be once crds/ is written,
// which is when helm install looks at it.
func (r rendering) capabilities(chart *chartv2.Chart) (*common.Capabilities, error) {
	cluster := r.request.Capabilities
	capabilities := &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: cluster.KubeVersion, Major: cluster.Major, Minor: cluster.Minor},
		APIVersions: cluster.APIVersions,
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}
	capabilities.HelmVersion.Version = helmVersion()
	if r.request.SkipCRDs {
		return capabilities, nil
	}
	for _, crd := range chart.CRDObjects() {
		apis, known := r.source.crdAPIs[crd.File]
		if !known {
			var err error
			if apis, err = definedAPIs(crd.File.Data); err != nil {
				return nil, fault.Permanent(ReasonChartInvalid,
					"cannot read %s: %w; correct the file, which is not a template, or skip the chart's CRDs",
					crd.Filename, yamlslip.Explain(crd.File.Data, err))
			}
			r.source.crdAPIs[crd.File] = apis
		}
		for _, api := range apis {
			if !slices.Contains(capabilities.APIVersions, api) {
				capabilities.APIVersions = append(capabilities.APIVersions, api)
			}
		}
	}
	return capabilities, nil
}

// crdDocument is the part of a CRD, or of a list of them, that discovery shows.
type crdDocument struct {
	Kind  string        `json:"kind"`
	Items []crdDocument `json:"items"`
	Spec  struct {
		Group string `json:"group"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
}

func (d crdDocument) apis() []string {
	var apis []string
	for _, item := range d.Items {
		item.Kind = cmp.Or(item.Kind, strings.TrimSuffix(d.Kind, "List"))
		apis = append(apis, item.apis()...)
	}
	for _, version := range d.Spec.Versions {
		if d.Kind == "CustomResourceDefinition" && version.Served {
			groupVersion := d.Spec.Group + "/" + version.Name
			apis = append(apis, groupVersion, groupVersion+"/"+d.Spec.Names.Kind)
		}
	}
	return apis
}

func definedAPIs(file []byte) ([]string, error) {
	const sniffBytes = 4096
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(file), sniffBytes)
	var apis []string
	for {
		var document crdDocument
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return apis, nil
		} else if err != nil {
			return nil, err
		}
		apis = append(apis, document.apis()...)
	}
}
