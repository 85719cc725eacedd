package records

import "pawl.dev/pawl/internal/kube/manifest"

// Evidence is what was seen of the object that made an operation fail. All of it has been redacted.
type Evidence struct {
	Object manifest.Key `json:"object"`
}
