// Package doctor looks for the faults that Helm and its controllers leave in a cluster. It
// only reads, quotes nothing that could be secret, and advises no fix that destroys data.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/report/survey"
)

// Check names a kind of fault. Programs rely on the names.
type Check string

// The checks.
const (
	StuckPending      Check = "stuck-pending"
	NameInUse         Check = "name-in-use"
	ForcedUpgrade     Check = "forced-upgrade-over-pvc"
	LeftoverDeleteJob Check = "leftover-delete-job"
	LeftoverBinding   Check = "leftover-admin-binding"
	SkippedUninstall  Check = "skipped-uninstall"
	RemovedAPI        Check = "removed-api"
	RecordSize        Check = "record-near-limit"
	UnreadableRecord  Check = "unreadable-record"
)

// Finding is one fault.
type Finding struct {
	Check Check `json:"check"`
	// Subject is a Kubernetes object, or a Helm release if its kind is "release".
	Subject manifest.Key `json:"subject"`
	Problem string       `json:"problem"`
	Fix     string       `json:"fix"`
	// Commands carry out the fix, or else its first step.
	Commands []string `json:"commands"`
}

// Report is the result of an examination.
type Report struct {
	// Releases counts those that were looked at.
	Releases  int          `json:"releases"`
	Findings  []Finding    `json:"findings"`
	Unchecked []survey.Gap `json:"unchecked"`
	Kept      []Kept       `json:"kept"`
	// Notes tell of what is no fault, or not yet.
	Notes []string `json:"notes"`
}

// Options say where to look.
type Options struct {
	// Namespace is "" for all.
	Namespace string
	// StuckAfter is how long a pending revision may go without a write.
	StuckAfter time.Duration
	// Spell makes a line for a shell of a helm, kubectl or pawl command.
	Spell func(words ...string) string
}

// examination is what the checks have to go on.
type examination struct {
	Options
	*survey.Survey
	leftovers
	served servedAPIs
	// version is that of Kubernetes.
	version string
	now     time.Time
}

// Examine runs every check. It fails only if ctx ends.
func Examine(ctx context.Context, cluster *survey.Cluster, options Options) (Report, error) {
	report := Report{Findings: []Finding{}, Unchecked: []survey.Gap{}, Kept: []Kept{}, Notes: []string{}}
	e := &examination{Options: options, version: cluster.Version, now: time.Now()}
	e.served = readServedAPIs(cluster, &report)
	// What k3s makes for a chart is listed before the charts, or that of a new one would look left over.
	e.readLeftovers(ctx, cluster, &report)
	e.Survey = cluster.Take(ctx, options.Namespace)
	report.Releases, report.Unchecked = len(e.Releases), slices.Insert(report.Unchecked, 0, e.Gaps...)

	e.checkLeftovers(&report)
	e.checkUnreportedWriters(ctx, cluster, &report)
	e.checkHeld(ctx, cluster, &report)
	e.checkKept(ctx, cluster, &report)
	e.checkFleet(ctx, cluster, &report)
	remote := 0
	for _, declaration := range e.Declarations {
		if e.covers(declaration.Namespace) || (!declaration.Remote && e.covers(declaration.TargetNamespace)) {
			e.checkOtherWriter(declaration, &report)
			e.checkK0sName(ctx, declaration, &report)
			if declaration.Remote {
				remote++
			}
		}
	}
	if remote > 0 {
		report.note("The releases of %d of the Releases are in other clusters. To check those, run this with their kubeconfigs.", remote)
	}
	for _, part := range survey.Each(e.Releases, func(release *survey.Release) Report { return e.checkRelease(ctx, release) }) {
		report.Findings, report.Notes = append(report.Findings, part.Findings...), append(report.Notes, part.Notes...)
		for _, gap := range part.Unchecked {
			if !slices.Contains(report.Unchecked, gap) {
				report.Unchecked = append(report.Unchecked, gap)
			}
		}
	}
	order := []Check{OtherWriter, StuckPending, NameInUse, ForcedUpgrade, LeftoverDeleteJob, LeftoverBinding, SkippedUninstall, RemovedAPI, RecordSize, UnreadableRecord}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Check)-slices.Index(order, b.Check), a.Subject.Compare(b.Subject))
	})
	return report, ctx.Err()
}

func (e *examination) covers(namespace string) bool {
	return e.Namespace == "" || e.Namespace == namespace
}

func (r *Report) add(finding Finding) { r.Findings = append(r.Findings, finding) }

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *Report) miss(what string, err error) {
	r.Unchecked = append(r.Unchecked, survey.NewGap(what, err))
}
