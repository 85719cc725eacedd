package records

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
)

// ReasonUnreadable marks a record that Pawl cannot interpret, and so will not act on.
const ReasonUnreadable fault.Reason = "RecordUnreadable"

// The labels that Helm puts on each record.
const (
	labelName       = "name"
	labelOwner      = "owner"
	labelStatus     = "status"
	labelVersion    = "version"
	labelCreatedAt  = "createdAt"
	labelModifiedAt = "modifiedAt"

	ownerHelm = "helm"
)

// Entry is what the metadata of one record says. It is a value: a write returns a new one.
type Entry struct {
	Revision        int
	Status          Status
	UID             types.UID
	ResourceVersion string
	Created         time.Time
	LastWrite       time.Time
	// Stamp may be a copy that Helm made from another revision; see Stamped.
	Stamp *Stamp
	// Operation is nil unless Pawl was the last to write the record. Where helm test has followed, it is Abridged.
	Operation *Operation
	// LacksSummary is set if the record was written without the summary of its operation, and has something to lose.
	LacksSummary bool
	// Offer may be an earlier owner's; see History.Offer.
	Offer Offer
	// Followed is set on a failed install once a later one has succeeded.
	Followed bool

	meta metav1.ObjectMeta
}

// Stamped reports whether Pawl made or adopted this very revision.
func (e Entry) Stamped() bool { return e.Stamp != nil && e.Stamp.Revision == e.Revision }

// Succeeded reports whether the revision is, or once was, deployed.
func (e Entry) Succeeded() bool { return e.Status == Deployed || e.Status == Superseded }

// Commit returns the Git commit of the revision's chart, or "".
func (e Entry) Commit() string {
	if e.Operation == nil {
		return ""
	}
	return e.Operation.Chart.Commit
}

// Busy reports whether an operation on this revision has begun and not ended.
func (e Entry) Busy() bool { return e.Status.IsPending() || e.Status == Uninstalling }

// Resumable reports whether this revision holds an unfinished operation of Pawl's.
func (e Entry) Resumable() bool {
	return e.Busy() && e.Stamped() && e.Operation != nil && !e.Operation.Abridged()
}

// Unconfirmed reports whether this is a claim that may have been made on a stale read.
func (e Entry) Unconfirmed() bool { return e.Resumable() && e.Operation.Step == Claimed }

// ReleaseOf returns the name of the release that a Secret or ConfigMap is a record of, or "".
func ReleaseOf(secret metav1.Object) string {
	labels := secret.GetLabels()
	if labels[labelOwner] != ownerHelm || !strings.HasPrefix(secret.GetName(), manifest.RecordPrefix+labels[labelName]+".v") {
		return ""
	}
	return labels[labelName]
}

func parseEntry(meta metav1.ObjectMeta) (Entry, error) {
	meta.ManagedFields = nil
	entry := Entry{
		Status: Status(meta.Labels[labelStatus]), UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		Created: meta.CreationTimestamp.Time, LastWrite: meta.CreationTimestamp.Time, meta: meta,
	}
	if seconds, err := strconv.ParseInt(meta.Labels[labelModifiedAt], 10, 64); err == nil {
		entry.LastWrite = time.Unix(seconds, 0)
	}
	var err error
	if entry.Revision, err = strconv.Atoi(meta.Labels[labelVersion]); err != nil {
		return Entry{}, fault.Permanent(ReasonUnreadable,
			"the Helm record %s/%s has no number in its %q label; repair or delete it", meta.Namespace, meta.Name, labelVersion)
	}
	if entry.Stamp, err = parseStamp(meta.Labels); err == nil {
		entry.Operation, err = parseOperation(meta.Annotations)
	}
	if err != nil {
		return Entry{}, fault.Permanent(ReasonUnreadable, "cannot use the Helm record %s/%s: %w", meta.Namespace, meta.Name, err)
	}
	if whole := entry.Operation; whole != nil {
		entry.LacksSummary = meta.Labels[labelReusesValues] == "" && (whole.Requested || whole.Chart.Commit != "")
	} else if entry.Stamped() && !entry.Busy() {
		entry.Operation = parseSummary(meta.Labels)
	}
	entry.Offer = Offer{By: types.UID(meta.Labels[labelOfferedBy]), Inventory: meta.Annotations[inventoryAnnotation]}
	entry.Followed = meta.Labels[labelFollowed] == meta.Labels[labelVersion]
	return entry, nil
}

// History is the revisions of one release, oldest first.
type History []Entry

// ParseHistory reads the metadata of one release's records.
func ParseHistory(secrets []metav1.PartialObjectMetadata) (History, error) {
	history := make(History, 0, len(secrets))
	for i := range secrets {
		if ReleaseOf(&secrets[i]) == "" {
			continue
		}
		entry, err := parseEntry(secrets[i].ObjectMeta)
		if err != nil {
			return nil, err
		}
		history = append(history, entry)
	}
	slices.SortFunc(history, func(a, b Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return history, nil
}

// Head returns the newest revision, or the zero Entry if there is none.
func (h History) Head() Entry {
	if len(h) == 0 {
		return Entry{}
	}
	return h[len(h)-1]
}

// BeforeHead returns all but the newest revision.
func (h History) BeforeHead() History { return h[:max(0, len(h)-1)] }

// LastTry returns the head or, if that is Pawl's own answer to a failure, the revision that failed.
func (h History) LastTry() Entry {
	head, previous := h.Head(), h.BeforeHead().Head()
	isAnswer := previous.Status == Failed
	if head.Operation != nil {
		isAnswer = !head.Operation.Requested && previous.UID != ""
	}
	if head.Stamped() && head.Stamp.IsRollback() && isAnswer {
		return previous
	}
	return head
}

// With returns a history in which entry replaces its earlier state, or is the new head.
func (h History) With(entry Entry) History {
	next := slices.Clone(h)
	if i := slices.IndexFunc(next, func(other Entry) bool { return other.UID == entry.UID }); i >= 0 {
		next[i] = entry
		return next
	}
	return append(next, entry)
}

// SameHead reports whether no one has written or followed the head between two reads.
func (h History) SameHead(other History) bool {
	return h.Head().UID == other.Head().UID && h.Head().ResourceVersion == other.Head().ResourceVersion
}

// Position tells how far a history has come. The zero Position is before none.
type Position struct {
	// version is that of the last write, and length tells the deletions since.
	version uint64
	length  int
}

// Position returns that of the history.
func (h History) Position() Position {
	position := Position{length: len(h)}
	for _, entry := range h {
		version, _ := strconv.ParseUint(entry.ResourceVersion, 10, 64) // Built-in kinds count their versions.
		position.version = max(position.version, version)
	}
	return position
}

func (p Position) before(other Position) bool {
	return p.version < other.version || (p.version == other.version && p.length > other.length)
}

// LastStamp returns the stamp of the newest revision that Pawl made or adopted.
// Once people's revisions have pushed that out of the history, Helm's copy stands in.
func (h History) LastStamp() *Stamp {
	for _, entry := range slices.Backward(h) {
		if entry.Stamped() && (!entry.Unconfirmed() || entry.UID == h.Head().UID) {
			return entry.Stamp
		}
	}
	return h.Head().Stamp
}

// Live returns the revisions whose objects may be in the cluster: the last one
// that was deployed, and all that have been tried since.
func (h History) Live() History {
	sinceUninstall := h
	for i, entry := range h {
		if entry.Status == Uninstalled {
			sinceUninstall = h[i+1:]
		}
	}
	// A rollback that fails in Helm leaves no revision as deployed.
	for _, status := range []Status{Deployed, Superseded} {
		for i, entry := range slices.Backward(sinceUninstall) {
			uninstalling := entry.Status == Uninstalling && entry.Operation != nil
			if entry.Status == status || (uninstalling && entry.Operation.PriorStatus == status) {
				return sinceUninstall[i:]
			}
		}
	}
	return sinceUninstall
}

// LastDeployed returns the newest revision that succeeded and has not been uninstalled.
func (h History) LastDeployed() (Entry, bool) {
	live := h.Live()
	if len(live) == 0 || (live[0].Status != Deployed && live[0].Status != Superseded) {
		return Entry{}, false
	}
	return live[0], true
}

// Uninstalling reports whether the head holds an unfinished uninstall of Pawl's.
func (h History) Uninstalling() bool {
	return h.Head().Resumable() && h.Head().Operation.Verb == Uninstall
}

// HasBegunDeleting reports whether that uninstall has gone too far to be called off without harm.
func (h History) HasBegunDeleting() bool {
	return h.Uninstalling() && h.Head().Operation.Step != PreHooks
}

// HasStaleClaim reports whether the head was claimed on a history that has changed.
// Its name was free only because history is pruned and releases are uninstalled.
func (h History) HasStaleClaim() bool {
	head, base := h.Head(), h.BeforeHead().Head()
	if !head.Unconfirmed() {
		return false
	}
	return head.Operation.Base != base.UID || head.Operation.BaseReopened != base.Reopened() || base.Busy()
}

// Reopened returns how often a revision has gone on after it had failed. What follows it was drafted on one such state.
func (e Entry) Reopened() int {
	if e.Operation == nil {
		return 0
	}
	return e.Operation.Reopened
}

// EarlierRun is a Job or Pod that an operation has given up on.
type EarlierRun struct {
	Run
	Revision int
}

// RunsBeside lists what may still run from the failures since the last success, if a revision with these inputs began.
func (h History) RunsBeside(inputs Inputs) (runs []EarlierRun) {
	for _, entry := range slices.Backward(h) {
		if !entry.Stamped() || entry.Operation == nil {
			continue
		}
		if !entry.Stamp.IsRollback() && entry.Succeeded() {
			break
		}
		for _, run := range entry.Operation.Runs {
			// A Job in the manifest is the business of the next manifest, unless that is the same again.
			if run.MayStillRun() && (run.Step != Apply || entry.Stamp.Inputs.SameContent(inputs)) {
				runs = append(runs, EarlierRun{run, entry.Revision})
			}
		}
	}
	return runs
}

// HasPrunedAll reports whether a revision has pruned all that earlier ones left. A rollback leaves data behind.
func (e Entry) HasPrunedAll() bool {
	return e.Status == Deployed && e.Operation != nil && e.Operation.Objects != "" && e.Operation.Verb != Rollback
}
