package records

import (
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Evidence is what was seen of the object that made an operation fail. All of it has been redacted.
type Evidence struct {
	Object manifest.Key `json:"object"`
	Health Health       `json:"health"`
	Detail string       `json:"detail"`
	// Pod is the worst of its pods.
	Pod    *ObjectHealth `json:"pod,omitempty"`
	Events []Event       `json:"events,omitempty"`
	Log    *Log          `json:"log,omitempty"`
	// Gaps say what could not be read.
	Gaps []string `json:"gaps,omitempty"`
}

// ObjectHealth is what Kubernetes says of one object.
type ObjectHealth struct {
	manifest.Key
	Health Health `json:"health"`
	Detail string `json:"detail,omitempty"`
}

// Health is how far an object is from working.
type Health string

// The states of an object.
const (
	Healthy     Health = "Healthy"
	Progressing Health = "Progressing"
	Broken      Health = "Broken"
	Terminating Health = "Terminating"
	Missing     Health = "Missing"
	// Unreadable means that the object's state is not known.
	Unreadable Health = "Unknown"
)

// Event is a Kubernetes event.
type Event struct {
	Time time.Time `json:"time"`
	// Type is Normal or Warning.
	Type   string `json:"type"`
	Reason string `json:"reason"`
	// Object is the KIND/NAME that it is about.
	Object  string `json:"object"`
	Message string `json:"message"`
}

// Log is the end of a container's output.
type Log struct {
	Container string   `json:"container"`
	Lines     []string `json:"lines"`
}
