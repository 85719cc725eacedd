package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report"
)

// fullPercent is the share of a record's limit from which one more chart version may not fit.
const fullPercent = 80

// revision is a record with its manifest parsed.
type revision struct {
	records.Entry
	record  *records.Record
	bytes   int
	objects []*manifest.Object
}

// releaseCheck is one release under examination.
type releaseCheck struct {
	examination
	*report.StoredRelease
	// base is what an upgrade would start from: the last deployed revision, or else the head.
	head, base revision
}

// checkRelease returns a report of its own, so that several can run at once.
func (e *examination) checkRelease(ctx context.Context, release *report.StoredRelease) *Report {
	r := &releaseCheck{examination: *e, StoredRelease: release}
	r.result = &Report{}
	switch err := r.read(ctx); {
	case errors.Is(err, records.ErrStale): // It was uninstalled or pruned meanwhile.
	case fault.IsPermanent(err):
		r.found(UnreadableRecord, sentence(err.Error()), "No upgrade can follow a damaged record. Restore it from a backup, "+
			"or save a copy and remove it, which leaves the objects running. First see which other revisions there are.",
			r.kubectl(release.Namespace, "get", strings.ToLower(r.Driver.Kind()),
				"--selector", "owner=helm,name="+r.Name, "--show-labels"))
	case err != nil:
		// The inner error has no revision, so that equal ones are told once.
		r.miss("the contents of Helm's records in namespace "+release.Namespace, cmp.Or(errors.Unwrap(err), err))
	case r.head.Status == records.Uninstalled:
		r.checkK3sName()
	default:
		r.checkPending()
		r.checkForcedUpgrade()
		r.checkSkippedUninstall()
		r.checkAPIs()
		r.checkSize()
	}
	return r.result
}

func (r *releaseCheck) read(ctx context.Context) (err error) {
	if r.Unreadable != nil {
		return r.Unreadable
	}
	if r.head, err = r.readRevision(ctx, r.History.Head()); err != nil {
		return err
	}
	r.base = r.head
	if last, deployed := r.History.LastDeployed(); deployed && last.UID != r.head.UID {
		r.base, err = r.readRevision(ctx, last)
	}
	return err
}

func (r *releaseCheck) readRevision(ctx context.Context, entry records.Entry) (read revision, err error) {
	read.Entry = entry
	if read.record, read.bytes, err = r.Store.Measure(ctx, entry); err != nil {
		return read, err
	}
	if read.objects, err = read.record.Objects(nil); err != nil { // The parser's words can quote a Secret.
		return read, fault.Permanent(records.ReasonUnreadable,
			"the manifest of revision %d is not a list of Kubernetes objects", entry.Revision)
	}
	return read, nil
}

func (r *releaseCheck) checkPending() {
	head := r.head
	if !head.Busy() || (head.Resumable() && head.Operation.Options.WaitWithoutLimit) {
		return
	}
	quiet := max(r.now.Sub(head.LastWrite), 0)
	problem := fmt.Sprintf("Revision %d has been %s for %s without a write.",
		head.Revision, head.Status, duration.HumanDuration(quiet))
	if quiet < r.StuckAfter {
		r.note("Release %s: %s It may still be running; --stuck-after=0 counts it as stuck.", r.Release, problem)
		return
	}
	if head.Status != records.Uninstalling {
		problem += ` Helm refuses each upgrade with "another operation is in progress".`
	}
	fix, command := r.wayOutOfPending()
	r.found(StuckPending, problem, fix, command)
}

func (r *releaseCheck) wayOutOfPending() (fix, command string) {
	const first = "Make sure that no helm command is still at work on it. Then "
	switch head := r.head; {
	case r.Declaration != nil && r.Declaration.ServedByPawl():
		return "Pawl deals with that by itself, so it is not running, or waits for a person. Ask it.", r.why(*r.Declaration)
	case head.Resumable():
		return "Pawl began this operation, and can finish it. Run the same `pawl apply` again, " +
			"or ask the controller that declares it, which may be in another cluster.", r.helm("history", r.Name)
	case head.Status == records.Uninstalling:
		return first + "either uninstall it again, which deletes its data, or keep it: this puts its objects back.",
			r.rollBackTo(head)
	case r.base.UID == head.UID:
		return first + "apply that revision's objects again, which runs no install hook.", r.rollBackTo(head)
	case addsData(r.base, head):
		return first + "apply that revision's objects again, which runs no upgrade hook. " +
			"Going back would delete something that it added and that can hold data.", r.rollBackTo(head)
	}
	return first + "return to the last revision that worked.", r.rollBackTo(r.base)
}

// addsData reports whether a rollback from one revision to an earlier one would delete an object that holds data.
func addsData(before, after revision) bool {
	holders := []schema.GroupKind{manifest.Claim, manifest.Volume, manifest.Namespace, manifest.CRD, manifest.StatefulSet}
	return slices.ContainsFunc(after.objects, func(object *manifest.Object) bool {
		key := manifest.KeyOf(object)
		// A custom resource can stand for a database.
		holds := slices.Contains(holders, key.GroupKind()) || isCustom(key.Group)
		return holds && !slices.ContainsFunc(before.objects, func(o *manifest.Object) bool { return manifest.KeyOf(o) == key })
	})
}

func (r *releaseCheck) checkSize() {
	percent := r.head.bytes * 100 / records.MaxRecordBytes
	if percent < fullPercent {
		return
	}
	record := r.head.record
	r.found(RecordSize,
		fmt.Sprintf("The record of revision %d takes %d%% of the 1 MiB that a %s holds, and an upgrade that passes that fails. "+
			"Before compression, the chart has %d KiB, the manifest %d KiB and the values %d KiB.",
			r.head.Revision, percent, r.Driver.Kind(), len(record.Chart)>>10, len(record.Manifest)>>10, len(record.Config)>>10),
		"List the files that no template reads in the chart's .helmignore, or move large files and CRDs to a chart of their own.")
}

func (r *releaseCheck) found(check Check, problem, fix string, commands ...string) {
	r.add(check, manifest.Key{Kind: "release", Namespace: r.Release.Namespace, Name: r.Name}, problem, fix, commands...)
}

func (r *releaseCheck) rollBackTo(target revision) string {
	// By default Helm would also delete all but the last ten records.
	return r.helm("rollback", r.Name, strconv.Itoa(target.Revision), "--history-max=0")
}

func (r *releaseCheck) helm(args ...string) string {
	command := r.Spell(slices.Concat([]string{"helm"}, args, []string{"-n", r.Release.Namespace})...)
	if r.Driver == records.ConfigMaps {
		return "HELM_DRIVER=configmap " + command
	}
	return command
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
