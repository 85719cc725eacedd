package observer

import (
	"embed"
	"io/fs"
	"strings"
)

// The labels that the chart puts on its objects and pods.
const (
	nameLabel     = "test.pawl.dev/name"
	revisionLabel = "test.pawl.dev/revision"
	valueLabel    = "test.pawl.dev/value"
	// NamespaceLabel ties a cluster-scoped object to the namespace of its release.
	NamespaceLabel = "test.pawl.dev/namespace"
)

// SpareCluster names a Cluster whose Releases are not observed.
const SpareCluster = "spare"

//go:embed all:chart
var chartFiles embed.FS

// Values choose what the chart renders. It always has a Secret that differs on each render.
type Values struct {
	// Value labels every object and pod. Give each declaration in a namespace its own.
	Value string `json:"value"`
	// Hooks adds a ConfigMap, a Job and a Pod around installs and upgrades, and a test Pod.
	Hooks bool `json:"hooks,omitempty"`
	// UndoHooks adds a Job before, and a Pod after, each rollback and uninstall.
	UndoHooks bool `json:"undoHooks,omitempty"`
	// Job adds to the manifest a Job that expires as soon as it ends.
	Job bool `json:"job,omitempty"`
	// Fail adds that Job too, and has it fail in an upgrade.
	Fail bool `json:"fail,omitempty"`
	// Pruned adds a ConfigMap that is named after Value, so that the next revision prunes it.
	Pruned bool `json:"pruned,omitempty"`
	// Claim adds a PersistentVolumeClaim. Misspelt is a slip for it, which the chart ignores.
	Claim    bool `json:"claim,omitempty"`
	Misspelt bool `json:"calim,omitempty"`
	// HookClaim adds a claim that its delete policy removes after the hooks that come before an install or upgrade.
	HookClaim bool `json:"hookClaim,omitempty"`
	// Gauge adds a custom resource that is unhealthy until MendGauge, and a Job that follows the wait for it.
	Gauge bool `json:"gauge,omitempty"`
	// CRD adds a templated CRD in the group NAMESPACE.test.pawl.dev.
	CRD bool `json:"crd,omitempty"`
}

// Chart returns the files, by path, of the chart whose releases an Observer can judge.
func Chart() map[string]string {
	files := map[string]string{}
	// Embedded files cannot fail to read.
	_ = fs.WalkDir(chartFiles, "chart", func(path string, _ fs.DirEntry, _ error) error {
		if text, err := chartFiles.ReadFile(path); err == nil {
			files[strings.TrimPrefix(path, "chart/")] = string(text)
		}
		return nil
	})
	return files
}

// origin names one object of one render.
type origin struct{ name, revision, value string }

func originOf(labels map[string]string) origin {
	return origin{labels[nameLabel], labels[revisionLabel], labels[valueLabel]}
}

func (o origin) String() string {
	return o.name + " (rendered for revision " + o.revision + " with value " + o.value + ")"
}
