package generator

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
)

// Kind is a kind of object that declares several releases.
type Kind struct {
	Name      string
	NewObject func() client.Object
	NewList   func() client.ObjectList
	// Standing reads an object's status, and does not change the object.
	Standing func(client.Object) Standing
}

// Standing is how far the releases of such an object have come.
type Standing struct {
	State  kinds.State
	Reason string
	// PollFailing is set while its source cannot be asked for a newer version.
	PollFailing bool
	// These count its releases.
	Desired, Ready, Failed, Drifted, Unhealthy int
}
