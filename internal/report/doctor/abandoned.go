package doctor

import (
	"slices"

	"pawl.dev/pawl/internal/release/records"
)

// The traces that the distributions' controllers leave on a record.
const (
	k3sRecordLabel  = "helmcharts.helm.cattle.io/configHash"
	k0sRecordWriter = "k0s"
)

// checkSkippedUninstall leaves out what Pawl has stamped: that stays only on request, or is declared in another cluster.
func (r *releaseCheck) checkSkippedUninstall() {
	if r.Declaration != nil || !r.KnowsAllDeclarations() || r.History.LastStamp() != nil || r.head.Busy() {
		return
	}
	var evidence string
	fix := "If it is still wanted, declare it again. If not, uninstall it with helm, which deletes its volumes too."
	switch {
	case r.Labels[k3sRecordLabel] != "":
		evidence = "A HelmChart installed it"
		fix += " If something else manages it now, take the label " + k3sRecordLabel + " off its newest record."
	case r.deletedByJob(r.Release):
		evidence = "A HelmChart's delete Job should have uninstalled it"
	case slices.Contains(r.Writers, k0sRecordWriter):
		evidence = "A Chart of k0s installed it"
	default:
		return
	}
	commands := []string{r.helm("history", r.Name)}
	if r.Driver == records.Secrets && r.head.Status == records.Deployed {
		commands = append(commands, r.Spell("pawl", "adopt", r.Name, "-n", r.Release.Namespace))
	}
	r.found(SkippedUninstall, evidence+", and nothing declares it now. It is still there, and gets no updates.", fix, commands...)
}
