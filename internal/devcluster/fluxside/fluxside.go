// Package fluxside plays the parts of Flux that keep running beside Pawl: its CRDs, source-controller and notification-controller.
package fluxside

import (
	_ "embed"
	"os"
)

//go:embed crds.yaml
var crds string

// CRDs returns those of HelmRelease and its sources. PAWL_FLUX_CRDS may name a file with Flux's own.
func CRDs() (string, error) {
	if path := os.Getenv("PAWL_FLUX_CRDS"); path != "" {
		theirs, err := os.ReadFile(path)
		return string(theirs), err
	}
	return crds, nil
}
