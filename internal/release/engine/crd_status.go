package engine

import "pawl.dev/pawl/api/v1alpha1"

// takesCRDs reports whether the declaration now consents to replacing the CRDs that its head had to leave.
func (f facts) takesCRDs() bool {
	last := f.history.Head().Operation
	return last != nil && len(last.ForeignCRDs) > 0 && !last.Options.TakeOwnership &&
		f.intent.Options.TakeOwnership && f.intent.CRDs == v1alpha1.CRDsCreateAndUpdate
}
