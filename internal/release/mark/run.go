// Package mark reads and writes what Pawl notes on the objects that it creates or keeps. It does no I/O.
package mark

import (
	"cmp"
	"encoding/json"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// OperationLabel names the operation that created a hook or Job.
	OperationLabel = "pawl.dev/operation"
	// runAnnotation holds a Run.
	runAnnotation = "pawl.dev/run"
	// Format is the version of each mark.
	Format = 1
)

// Run says which run an object was created for.
type Run struct {
	Format    int            `json:"format"`
	Namespace string         `json:"namespace"`
	Release   string         `json:"release"`
	Driver    records.Driver `json:"driver,omitempty"`
	// Target is the release's namespace, if that is not Namespace, which holds its records.
	Target    string         `json:"target,omitempty"`
	Operation records.Digest `json:"operation"`
	Step      records.Step   `json:"step"`
	Index     int            `json:"index,omitempty"`
	Try       int            `json:"try,omitempty"`
}

// OperationID tells operations apart. An uninstall shares its record with the
// operation before it, and with any uninstall that an earlier owner called off.
func OperationID(entry records.Entry) records.Digest {
	if entry.Operation.Verb == records.Uninstall {
		return records.DigestOf(string(entry.UID), string(entry.Stamp.Owner.UID))
	}
	return records.DigestOf(string(entry.UID))
}

// ForRun returns the mark for a run of the operation on entry.
func ForRun(at records.Location, entry records.Entry, run records.Run) Run {
	return Run{
		Format: Format, Namespace: at.Namespace, Release: at.Name, Driver: at.Driver,
		Operation: OperationID(entry), Step: run.Step, Index: run.Index, Try: run.Try,
	}
}

// RunOf returns the zero mark if the object has none.
func RunOf(live *manifest.Object) Run {
	var found Run
	if json.Unmarshal([]byte(manifest.Annotation(live, runAnnotation)), &found) != nil {
		return Run{}
	}
	return found
}

// Owner returns the release that the object was made for.
func (m Run) Owner() manifest.Release {
	return manifest.Release{Namespace: cmp.Or(m.Target, m.Namespace), Name: m.Release}
}

// Put marks an object.
func (m Run) Put(object *manifest.Object) {
	text, _ := json.Marshal(m) // It holds only plain values.
	manifest.SetAnnotation(object, runAnnotation, string(text))
	manifest.SetLabel(object, OperationLabel, string(m.Operation))
}

// LocationOf returns the release for which a Job or Pod was made, if its mark is one that this version reads.
func LocationOf(live *manifest.Object) (at records.Location, known bool) {
	marked := RunOf(live)
	return records.Location{Driver: marked.Driver, Namespace: marked.Namespace, Name: marked.Release}, marked.Format == Format
}

// HeldInVain reports whether a sweeper would take Pawl's finalizer off an object. history is its holder's, and was read after it.
func HeldInVain(live *manifest.Object, history records.History) bool {
	return IsHeld(live) && !IsNeeded(live, history)
}

// IsNeeded reports whether an operation may yet start a held object, or awaits its outcome.
func IsNeeded(live *manifest.Object, history records.History) bool {
	entry, run, found := findRun(live, history)
	if !found || !isRunning(entry, history) {
		return false
	}
	if run != nil && run.UID == live.GetUID() && run.State == records.RunChosen {
		return true
	}
	return mayStillChoose(entry, run, RunOf(live), history)
}

// IsWanted reports whether the operation that a hook object was made for has chosen it, or still may.
func IsWanted(live *manifest.Object, history records.History) bool {
	entry, run, found := findRun(live, history)
	if !found {
		return false
	}
	if run != nil && run.UID == live.GetUID() {
		return true
	}
	return mayStillChoose(entry, run, RunOf(live), history)
}

// findRun finds the operation that an object was made for, and the run if that has been saved.
func findRun(live *manifest.Object, history records.History) (records.Entry, *records.Run, bool) {
	marked := RunOf(live)
	for _, entry := range history {
		if entry.Stamped() && entry.Operation != nil && OperationID(entry) == marked.Operation {
			return entry, entry.Operation.FindRun(marked.Step, marked.Index, manifest.KeyOf(live)), true
		}
	}
	return records.Entry{}, nil, false
}

// isRunning allows for a void claim on top, which will be withdrawn.
func isRunning(entry records.Entry, history records.History) bool {
	for history.Head().Unconfirmed() {
		history = history.BeforeHead()
	}
	return entry.UID == history.Head().UID && entry.Resumable() && entry.Operation.Failure == nil
}

func mayStillChoose(entry records.Entry, run *records.Run, marked Run, history records.History) bool {
	undecided := run == nil || ((run.State == records.RunDue || run.State == records.RunCreating) && run.Try == marked.Try)
	return undecided && isRunning(entry, history)
}
