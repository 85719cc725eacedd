package engine

import "pawl.dev/pawl/internal/fault"

// Reasons of a Health, beside ReasonUnhealthy.
const (
	ReasonObjectsHealthy fault.Reason = "ObjectsHealthy"
	ReasonNotAssessed    fault.Reason = "NotAssessed"
)

// Health says whether the objects of the deployed revision work. Its Reason is empty while the last report is to stand.
type Health struct {
	Reason  fault.Reason
	Message string
}

type healthWatch struct{}

func (m *Memory) endHealthWatch() {}

func (p *pass) endOutdatedHealthWatch() {}
