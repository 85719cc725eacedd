package bundle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
)

// configNames are the names of a bundle's options file, the preferred one first.
var configNames = []string{"fleet.yaml", "fleet.yml"}

// config is a fleet.yaml.
type config struct {
	options
	Name            string            `json:"name"`
	Labels          map[string]string `json:"labels"`
	Paused          bool              `json:"paused"`
	DependsOn       []dependency      `json:"dependsOn"`
	RolloutStrategy rolloutStrategy   `json:"rolloutStrategy"`

	OverrideTargets []fleetv1.GitTarget `json:"overrideTargets"`
	// Targets are customizations too, and come first. Reading moves them there.
	Targets        []customization `json:"targets"`
	Customizations []customization `json:"targetCustomizations"`
	Mode           string          `json:"targetCustomizationMode"`

	ImageScans         []unread `json:"imageScans"`
	TargetRestrictions []unread `json:"targetRestrictions"`
}

// The values of targetCustomizationMode.
const (
	firstMatch = "FirstMatch"
	allMatches = "AllMatches"
)

// unread is a map that is only ever reported.
type unread map[string]any

// options are the keys that both the top level and a customization take.
type options struct {
	DefaultNamespace     string            `json:"defaultNamespace"`
	Namespace            string            `json:"namespace"`
	CreateNamespace      *bool             `json:"createNamespace"`
	NamespaceLabels      map[string]string `json:"namespaceLabels"`
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations"`
	ServiceAccount       string            `json:"serviceAccount"`

	Helm      *helmOptions `json:"helm"`
	Kustomize struct {
		Dir string `json:"dir"`
	} `json:"kustomize"`
	YAML struct {
		Overlays []string `json:"overlays"`
	} `json:"yaml"`

	Diff struct {
		ComparePatches []comparePatch `json:"comparePatches"`
	} `json:"diff"`
	CorrectDrift        *fleetv1.CorrectDrift `json:"correctDrift"`
	ForceSyncGeneration int64                 `json:"forceSyncGeneration"`
	KeepResources       bool                  `json:"keepResources"`
	DeleteCRDResources  bool                  `json:"deleteCRDResources"`

	DeleteNamespace bool `json:"deleteNamespace"`
	Ignore          struct {
		Conditions []unread `json:"conditions"`
	} `json:"ignore"`
	DownstreamResources            []unread `json:"downstreamResources"`
	AllowedTargetNamespaceSelector unread   `json:"allowedTargetNamespaceSelector"`
}

type helmOptions struct {
	Chart       string `json:"chart"`
	Repo        string `json:"repo"`
	Version     string `json:"version"`
	ReleaseName string `json:"releaseName"`

	// Values include those of ValuesFiles once the bundle has been read.
	Values            values.Values     `json:"values"`
	ValuesFiles       []string          `json:"valuesFiles"`
	TemplateValues    map[string]string `json:"templateValues"`
	ValuesFrom        []valuesFrom      `json:"valuesFrom"`
	DisablePreProcess bool              `json:"disablePreProcess"`

	TimeoutSeconds          int32 `json:"timeoutSeconds"`
	WaitForJobs             bool  `json:"waitForJobs"`
	Atomic                  bool  `json:"atomic"`
	Force                   bool  `json:"force"`
	TakeOwnership           bool  `json:"takeOwnership"`
	MaxHistory              int32 `json:"maxHistory"`
	SkipSchemaValidation    bool  `json:"skipSchemaValidation"`
	DisableDependencyUpdate bool  `json:"disableDependencyUpdate"`
	// DisableDNS asks for what Pawl always does.
	DisableDNS bool `json:"disableDNS"`
}

type valuesFrom struct {
	ConfigMap *keyRef `json:"configMapKeyRef"`
	Secret    *keyRef `json:"secretKeyRef"`
}

type keyRef struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
}

type customization struct {
	options
	fleetv1.GitTarget
	DoNotDeploy bool `json:"doNotDeploy"`

	origin place
}

type dependency struct {
	Name           string                `json:"name"`
	Selector       *metav1.LabelSelector `json:"selector"`
	AcceptedStates []fleetv1.State       `json:"acceptedStates"`
}

type comparePatch struct {
	identity
	JSONPointers []string `json:"jsonPointers"`
	Operations   []struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	} `json:"operations"`
}

type identity struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type rolloutStrategy struct {
	MaxUnavailable           *intstr.IntOrString `json:"maxUnavailable"`
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions"`
	AutoPartitionSize        *intstr.IntOrString `json:"autoPartitionSize"`
	AutoPartitionThreshold   *int                `json:"autoPartitionThreshold"`
	MaxNew                   *int                `json:"maxNew"`
	Partitions               []partition         `json:"partitions"`
}

type partition struct {
	fleetv1.GitTarget
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
}

// helm returns the helm block, which may be absent.
func (o *options) helm() helmOptions { return ptr.Deref(o.Helm, helmOptions{}) }

func (h helmOptions) namesChart() bool { return h.Chart != "" || h.Repo != "" }
