package bundle

import (
	"k8s.io/utils/ptr"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

// configNames are the names of a bundle's options file, the preferred one first.
var configNames = []string{"fleet.yaml", "fleet.yml"}

// config is a fleet.yaml, or what a HelmOp has in its place.
type config struct {
	options
	Name            string               `json:"name"`
	Labels          map[string]string    `json:"labels"`
	Paused          bool                 `json:"paused"`
	DependsOn       []fleetv1.Dependency `json:"dependsOn"`
	RolloutStrategy rolloutStrategy      `json:"rolloutStrategy"`

	OverrideTargets []fleetv1.GitTarget `json:"overrideTargets"`
	// Targets are customizations too, and come first. Reading moves them there.
	Targets        []customization `json:"targets"`
	Customizations []customization `json:"targetCustomizations"`
	Mode           string          `json:"targetCustomizationMode"`

	ImageScans         []fleetv1.Unread `json:"imageScans"`
	TargetRestrictions []fleetv1.Unread `json:"targetRestrictions"`
}

// The values of targetCustomizationMode.
const (
	firstMatch = "FirstMatch"
	allMatches = "AllMatches"
)

// options are the keys that both the top level and a customization take.
// Once the bundle has been read, their values include those of the values files.
type options fleetv1.BundleOptions

type customization struct {
	options
	fleetv1.GitTarget
	DoNotDeploy bool `json:"doNotDeploy"`

	origin place
}

type rolloutStrategy fleetv1.RolloutStrategy

// helm returns the helm block, which may be absent.
func (o *options) helm() fleetv1.HelmOptions { return ptr.Deref(o.Helm, fleetv1.HelmOptions{}) }

func (o *options) namesChart() bool { return o.helm().Chart != "" || o.helm().Repo != "" }
