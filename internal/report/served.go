package report

import "pawl.dev/pawl/internal/kinds"

// SuspensionCaveat is for a suspended declaration that MayIgnoreSuspension.
const SuspensionCaveat = "Pawl has never reported on it, and the distribution's own controller ignores a suspension. " +
	"Check that Pawl's --compat covers it before you edit or delete it."

// Server names the controller that has been at work on it. A kind that no other can serve is always Pawl's.
func (d Declaration) Server() kinds.Server {
	if contested, ok := d.Reporter.(kinds.Contested); ok {
		return contested.ServerOf(d.Object)
	}
	return kinds.Pawl
}

// ServedByPawl reports whether that is Pawl.
func (d Declaration) ServedByPawl() bool { return d.Server() == kinds.Pawl }

// MayIgnoreSuspension reports whether its controller may be one that knows nothing of Pawl's annotation.
func (d Declaration) MayIgnoreSuspension() bool {
	return !d.ServedByPawl() && !d.Reporter.Kind().SuspendsBySpec
}
