package engine

import (
	"fmt"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
)

// EventForeignCRD tells of a CRD that was left as it was.
const EventForeignCRD fault.Reason = "ForeignCRD"

// takesCRDs reports whether the declaration now consents to replacing the CRDs that its head had to leave.
func (f facts) takesCRDs() bool {
	last := f.history.Head().Operation
	return last != nil && len(last.ForeignCRDs) > 0 && !last.Options.TakeOwnership &&
		f.intent.Options.TakeOwnership && f.intent.CRDs == v1alpha1.CRDsCreateAndUpdate
}

func (i *Intent) explainForeignCRDs(names []string) string {
	remedy := "apply the chart's copy by hand"
	if i.CRDs == v1alpha1.CRDsCreateAndUpdate && !i.Options.TakeOwnership {
		remedy = "set takeOwnership"
	}
	return fmt.Sprintf("CRD %s differs from the chart's copy and is not this release's, so it is left alone; to replace it, %s",
		listed(names, ", "), remedy)
}
