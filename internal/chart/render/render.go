// Package render turns a chart and its values into what Helm stores in a
// release record. A chart is untrusted, so Helm's template engine runs in child
// processes of this binary, which the parent kills when they pass a limit.
package render

import (
	"context"
	"encoding/json"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

// Defaults for the zero fields of Options.
const (
	DefaultWorkers           = 4
	DefaultTimeout           = 25 * time.Second
	DefaultMemoryBytes int64 = 512 << 20
	DefaultOutputBytes int64 = 64 << 20
)

// Limits that are not options.
const (
	// MaxChartBytes bounds a decompressed chart, its subcharts' archives included.
	MaxChartBytes = 100 << 20
	// MaxArchiveDepth bounds how deep subchart archives nest.
	MaxArchiveDepth = 16
	// MaxObjects bounds the objects of one render, hooks and crds/ included.
	MaxObjects = 10_000
	// MaxLookups bounds the distinct lookups of one render, with the schemas that it loads.
	MaxLookups = 1000
	// MaxLookupBytes bounds the sum of their results.
	MaxLookupBytes = 32 << 20
)

// Reasons why a render fails.
const (
	ReasonChartInvalid           fault.Reason = "ChartInvalid"
	ReasonKubeVersionUnsupported fault.Reason = "KubeVersionUnsupported"
	ReasonValuesInvalid          fault.Reason = "ValuesInvalid"
	ReasonTemplateFailed         fault.Reason = "TemplateFailed"
	ReasonPatchFailed            fault.Reason = "PatchFailed"
	ReasonKustomizeFailed        fault.Reason = "KustomizeFailed"
	ReasonYAMLInvalid            fault.Reason = "YAMLInvalid"
	ReasonLookupFailed           fault.Reason = "LookupFailed"
	ReasonLimitExceeded          fault.Reason = "RenderLimitExceeded"
	ReasonInterrupted            fault.Reason = "RenderInterrupted"
)

// Options configures a Pool. A zero field means its default.
type Options struct {
	// Workers is the most children that run at once.
	Workers int
	// Timeout bounds one render, lookups included, from when it gets a child.
	Timeout time.Duration
	// MemoryBytes bounds the resident memory of each child.
	MemoryBytes int64
	// OutputBytes bounds the size of one Result.
	OutputBytes int64
	// Budget bounds how many children are large at once.
	Budget *budget.Budget
}

// Archive is a packaged chart.
type Archive struct {
	Data []byte
	// Digest keys every cache, so it must be computed from Data and never be
	// taken from a repository unchecked. If it is empty, the pool computes it.
	Digest string
	// Version, if set, replaces the chart's own in a render.
	Version string
	// Partial lets the chart lack a dependency that it lists.
	Partial bool
	// Schemas may be nil, and then a schema can refer to nothing outside itself.
	Schemas SchemaFunc
}

// SchemaFunc returns the JSON at an http or https address that a values.schema.json refers to. It must return once ctx is done.
type SchemaFunc func(ctx context.Context, address string) ([]byte, error)

// ChartInfo identifies a chart.
type ChartInfo struct {
	Name, Version, AppVersion string
	// ContentDigest covers the paths and bytes of all files, subcharts
	// included. Packaging the same files again does not change it.
	ContentDigest string
}

// Capabilities is what templates are told about the cluster.
type Capabilities struct {
	// KubeVersion, Major and Minor are as the API server reports them.
	KubeVersion, Major, Minor string
	// APIVersions holds both "group/version" and "group/version/Kind" entries.
	APIVersions []string
}

// Patch is a Kustomize patch: strategic merge, or JSON 6902.
type Patch struct {
	Patch string
	// Target may be nil for a strategic-merge patch, which then names its own object.
	Target *Target
	// Optional gives no warning when the patch changes nothing.
	Optional bool
}

// Target selects objects as in Kustomize. The first five fields are anchored
// regular expressions, and an empty field matches everything.
type Target struct {
	Group, Version, Kind, Name, Namespace string
	LabelSelector, AnnotationSelector     string
}

// Kustomization is run over the rendered objects and hooks, which come first among its resources.
type Kustomization struct {
	// Files holds the text of all that it may read, by path.
	Files map[string]string
	// Dir is the folder among them that has the kustomization file.
	Dir string
}

// LookupFunc serves the template function lookup, in the goroutine that called
// Render. It returns an empty map for an object that does not exist and a list
// when name is empty. It must return once ctx is done.
type LookupFunc func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)

// Request holds every input of a render. Render does not alter it.
type Request struct {
	Chart                  Archive `cbor:"-"`
	ReleaseName, Namespace string
	Revision               int
	// IsInstall is false for an upgrade.
	IsInstall bool
	// Values are the user's alone. Every integer reaches templates as an int64.
	Values map[string]any
	// Kustomization and PostRender may be nil. They run first, then Patches, then ForceNamespace.
	Kustomization *Kustomization
	PostRender    *PostRender
	Patches       []Patch
	// ForceNamespace sets metadata.namespace of every object and hook to Namespace.
	ForceNamespace bool
	Capabilities   Capabilities
	// SkipCRDs keeps the kinds that crds/ defines out of the capabilities.
	SkipCRDs             bool
	SkipSchemaValidation bool
	// ClockShift is added to the time that template functions read.
	ClockShift time.Duration
	// Repeatable stops the clock and takes the chance out of random functions, so that
	// two renders differ only by their inputs. The result must never be deployed.
	Repeatable bool
	// OutputOnly leaves out the StoredChart, for a render that is only compared.
	OutputOnly bool
	// AsHelm3 treats nulls and the ends of documents as Helm 3 does, to reproduce what it deployed.
	AsHelm3 bool
	// ValuesTemplate, if set, is expanded in place of a chart. Only ExpandValues sets it.
	ValuesTemplate *ValuesTemplate
	// Lookup may be nil, and then every lookup finds nothing.
	Lookup LookupFunc `cbor:"-"`
}

// File is a file of a chart, named by its path from the root chart's name.
type File struct {
	Name string
	Data []byte
}

// FileSize is the size of a chart file or of a rendered template.
type FileSize struct {
	Name  string
	Bytes int
}

// Result is a rendered chart.
type Result struct {
	// Manifest, Hooks and Notes are the release record's fields of those names.
	Manifest string
	Hooks    []*releasev1.Hook
	Notes    string
	// CRDs are the crds/ files of the root chart and its enabled subcharts. Pool.ReadCRDs has their text.
	CRDs []CRDFile
	// StoredChart is the record's chart field.
	StoredChart json.RawMessage
	// LargestFiles are the five largest contributors to the record, largest first.
	LargestFiles []FileSize
	Warnings     []string
}
