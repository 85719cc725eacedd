package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// OldestKubernetes is the first that Pawl supports. Its chart and the manual say so too.
const OldestKubernetes = "1.29"

// CheckVersion returns an error if an API server's version is too old.
func CheckVersion(gitVersion string) error {
	running, err := version.ParseGeneric(gitVersion)
	if err == nil && running.LessThan(version.MustParseGeneric(OldestKubernetes)) {
		return fmt.Errorf("the cluster runs Kubernetes %s, and Pawl needs %s or later", gitVersion, OldestKubernetes)
	}
	return nil
}
