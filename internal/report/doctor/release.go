package doctor

import (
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
	"pawl.dev/pawl/internal/report/inspect"
	"pawl.dev/pawl/internal/report/survey"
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

// patient is one release under examination.
type patient struct {
	*examination
	*survey.Release
	// base is what an upgrade would start from: the last deployed revision, or else the head.
	head, base revision
	report     *Report
}

func (e *examination) checkRelease(ctx context.Context, release *survey.Release) (report Report) {
	p := &patient{examination: e, Release: release, report: &report}
	switch err := p.read(ctx); {
	case errors.Is(err, records.ErrStale): // It was uninstalled or pruned meanwhile.
		return report
	case fault.IsPermanent(err):
		p.found(UnreadableRecord, sentence(err.Error()), "No upgrade can follow a damaged record. Restore it from a backup, or save a copy and remove it, which leaves the objects running. First see which other revisions there are.",
			p.kubectl("get", p.recordResource(), "--selector", "owner=helm,name="+p.Name, "--show-labels"))
		return report
	case err != nil:
		report.miss("the contents of Helm's records in namespace "+release.Namespace, cause(err))
		return report
	}
	if p.head.Status == records.Uninstalled {
		p.checkK3sName()
		return report
	}
	p.checkPending()
	p.checkForcedUpgrade()
	p.checkSkippedUninstall()
	p.checkAPIs()
	p.checkSize()
	return report
}

func (p *patient) read(ctx context.Context) (err error) {
	if p.Unreadable != nil {
		return p.Unreadable
	}
	if p.head, err = p.readRevision(ctx, p.History.Head()); err != nil {
		return err
	}
	p.base = p.head
	if last, deployed := p.History.LastDeployed(); deployed && last.UID != p.head.UID {
		p.base, err = p.readRevision(ctx, last)
	}
	return err
}

func (p *patient) readRevision(ctx context.Context, entry records.Entry) (read revision, err error) {
	read.Entry = entry
	if read.record, read.bytes, err = p.Read(ctx, entry); err != nil {
		return read, err
	}
	if read.objects, err = manifest.Parse(read.record.Manifest, ""); err != nil { // The parser's words can quote a Secret.
		return read, fault.Permanent(records.ReasonUnreadable, "the manifest of revision %d is not a list of Kubernetes objects", entry.Revision)
	}
	return read, nil
}

func (p *patient) checkPending() {
	head := p.head
	if !head.Busy() || (head.Resumable() && head.Operation.Options.WaitWithoutLimit) {
		return
	}
	quiet := max(p.now.Sub(head.LastWrite), 0)
	problem := fmt.Sprintf("Revision %d has been %s for %s without a write.", head.Revision, head.Status, duration.HumanDuration(quiet))
	if quiet < p.StuckAfter {
		p.report.note("Release %s: %s It may still be running; --stuck-after=0 counts it as stuck.", p.Release.Release, problem)
		return
	}
	if head.Status != records.Uninstalling {
		problem += ` Helm refuses each upgrade with "another operation is in progress".`
	}
	const first = "Make sure that no helm command is still at work on it. Then "
	switch declared := p.Declaration; {
	case declared != nil && declared.ServedByPawl():
		p.found(StuckPending, problem, "Pawl deals with that by itself, so it is not running, or waits for a person. Ask it.",
			p.Spell("pawl", "why", inspect.Reference(declared.Kind, declared.Name), "-n", declared.Namespace))
	case head.Resumable():
		p.found(StuckPending, problem, "Pawl began this operation, and can finish it. Run the same `pawl apply` again, or ask the controller that declares it, which may be in another cluster.",
			p.helm("history", p.Name))
	case head.Status == records.Uninstalling:
		p.found(StuckPending, problem, first+"either uninstall it again, which deletes its data, or keep it: this puts its objects back.", p.rollBackTo(head))
	case p.base.UID == head.UID:
		p.found(StuckPending, problem, first+"apply that revision's objects again, which runs no install hook.", p.rollBackTo(head))
	case addsData(p.base, head):
		p.found(StuckPending, problem, first+"apply that revision's objects again, which runs no upgrade hook. Going back would delete something that it added and that can hold data.", p.rollBackTo(head))
	default:
		p.found(StuckPending, problem, first+"return to the last revision that worked.", p.rollBackTo(p.base))
	}
}

// addsData reports whether a rollback from one revision to an earlier one would delete an object that holds data.
func addsData(before, after revision) bool {
	holders := []schema.GroupKind{manifest.Claim, manifest.Volume, manifest.Namespace, manifest.CRD, manifest.StatefulSet}
	return slices.ContainsFunc(after.objects, func(object *manifest.Object) bool {
		key := manifest.KeyOf(object)
		// A custom resource can stand for a database.
		holds := slices.Contains(holders, key.GroupKind()) || isCustom(key.Group)
		return holds && !slices.ContainsFunc(before.objects, func(old *manifest.Object) bool { return manifest.KeyOf(old) == key })
	})
}

func (p *patient) checkSize() {
	percent := p.head.bytes * 100 / records.MaxRecordBytes
	if percent < fullPercent {
		return
	}
	record := p.head.record
	p.found(RecordSize,
		fmt.Sprintf("The record of revision %d takes %d%% of the 1 MiB that a %s holds, and an upgrade that passes that fails. Before compression, the chart has %d KiB, the manifest %d KiB and the values %d KiB.",
			p.head.Revision, percent, p.Driver.Kind(), len(record.Chart)>>10, len(record.Manifest)>>10, len(record.Config)>>10),
		"List the files that no template reads in the chart's .helmignore, or move large files and CRDs to a chart of their own.")
}

func (p *patient) found(check Check, problem, fix string, commands ...string) {
	subject := manifest.Key{Kind: "release", Namespace: p.Release.Namespace, Name: p.Name}
	p.report.add(Finding{check, subject, problem, fix, append([]string{}, commands...)})
}

func (p *patient) rollBackTo(target revision) string {
	// By default Helm would also delete all but the last ten records.
	return p.helm("rollback", p.Name, strconv.Itoa(target.Revision), "--history-max=0")
}

func (p *patient) helm(args ...string) string {
	command := p.Spell(slices.Concat([]string{"helm"}, args, []string{"-n", p.Release.Namespace})...)
	if p.Driver == records.ConfigMaps {
		return "HELM_DRIVER=configmap " + command
	}
	return command
}

func (p *patient) kubectl(args ...string) string {
	return p.Spell(slices.Concat([]string{"kubectl"}, args, []string{"-n", p.Release.Namespace})...)
}

func (p *patient) recordResource() string { return strings.ToLower(p.Driver.Kind()) }

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// cause drops the revision from an error, so that equal ones are told once.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
