package records

import (
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
)

// AbsentObject is an object that should not exist once an operation has ended, and that a create in flight may yet bring back.
type AbsentObject struct {
	Object manifest.Key `json:"object"`
	// Hook is set for a hook that its policy deletes.
	Hook bool `json:"hook,omitempty"`
	// Since is when a revision was first claimed without the object.
	Since time.Time `json:"since,omitzero"`
}
