package records

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
)

// format is the version of stamps and operations that this build writes.
const format = 1

// A stamp is kept in labels because Helm preserves those, and nothing else, when it rewrites a record.
const (
	labelPrefix = "pawl.dev/"

	labelFormat         = labelPrefix + "stamp"
	labelRevision       = labelPrefix + "revision"
	labelOwnerKind      = labelPrefix + "owner-kind"
	labelOwnerNamespace = labelPrefix + "owner-namespace"
	labelOwnerUID       = labelPrefix + "owner-uid"
	labelAttempt        = labelPrefix + "attempt"
	labelRetry          = labelPrefix + "retry"
	labelOwnerName      = labelPrefix + "owner-name"
	labelHub            = labelPrefix + "hub"
	labelMoves          = labelPrefix + "moves"
	labelBegan          = labelPrefix + "began"

	inputsPrefix       = labelPrefix
	failedInputsPrefix = labelPrefix + "failed-"
)

// Digest is a hash that is short enough to be a label's value.
type Digest string

// DigestOf hashes a list of texts, so that moving a boundary between them changes the result.
func DigestOf(parts ...string) Digest {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return Digest(hex.EncodeToString(hash.Sum(nil)[:20]))
}

// Inputs are the digests of what a revision was made from.
type Inputs struct {
	// Source covers the reference to the chart, and Chart the files that it led to.
	Source, Chart Digest
	// Values covers the merged values, the patches and the force token.
	Values Digest
}

// Owner identifies a declaration. Its name is left out, since it may not fit in a label.
type Owner struct {
	Kind, Namespace string
	UID             types.UID
}

// FileOwner is the Kind of a declaration that is only in a file. It never counts as living, so any other may take over.
const FileOwner = "File"

// Hub says where the owner of a release is. Its UID is "" if that is the release's own cluster, or is not known.
type Hub struct {
	// UID is that of the hub's namespace kube-system.
	UID string
	// Declaration is the owner's name, for those who cannot look it up. It is "" if it does not fit in a label.
	Declaration string
	// Moves counts how often the release has gone from one hub to another.
	Moves int
}

// NewHub returns the Hub of a declaration.
func NewHub(uid, declaration string) Hub { return Hub{UID: uid, Declaration: ifFits(declaration)} }

// Tenure names this hub's time as the owner, so that consent to end it is void if the release ever moves back.
func (h Hub) Tenure() string { return fmt.Sprintf("hub-%.8s-%d", cmp.Or(h.UID, "local"), h.Moves) }

// Stamp says who made a revision, and from what.
type Stamp struct {
	Owner Owner
	// Revision tells a stamp from the copies that Helm makes onto later revisions.
	Revision int
	Inputs   Inputs
	// Failed is set on a rollback, to the inputs that it rolled back from.
	Failed Inputs
	// Attempt counts the tries of the same inputs, from 1.
	Attempt int
	// Retry is the digest of the last retry token that has been used up.
	Retry Digest
	Hub   Hub
	// Began is when the command that made the revision was started, in Unix milliseconds. It is 0 for a controller.
	Began int64
}

// Tried returns the inputs that were declared when the revision was made.
func (s Stamp) Tried() Inputs {
	if s.IsRollback() {
		return s.Failed
	}
	return s.Inputs
}

// IsRollback reports whether Pawl made the revision to undo a failed or unwanted one.
func (s Stamp) IsRollback() bool { return s.Failed != Inputs{} }

func (s Stamp) labels() map[string]string {
	labels := map[string]string{
		labelFormat:         strconv.Itoa(format),
		labelRevision:       strconv.Itoa(s.Revision),
		labelOwnerKind:      s.Owner.Kind,
		labelOwnerNamespace: s.Owner.Namespace,
		labelOwnerUID:       string(s.Owner.UID),
		labelAttempt:        strconv.Itoa(s.Attempt),
		labelRetry:          string(s.Retry),
		labelHub:            s.Hub.UID,
		labelOwnerName:      s.Hub.Declaration,
		labelMoves:          unlessZero(int64(s.Hub.Moves)),
		labelBegan:          unlessZero(s.Began),
	}
	for prefix, inputs := range map[string]Inputs{inputsPrefix: s.Inputs, failedInputsPrefix: s.Failed} {
		labels[prefix+"source"] = string(inputs.Source)
		labels[prefix+"chart"] = string(inputs.Chart)
		labels[prefix+"values"] = string(inputs.Values)
	}
	return labels
}

func unlessZero(number int64) string {
	if number == 0 {
		return ""
	}
	return strconv.FormatInt(number, 10)
}

// parseStamp returns nil if the labels hold no stamp.
func parseStamp(labels map[string]string) (*Stamp, error) {
	version, stamped := labels[labelFormat]
	if !stamped {
		return nil, nil
	}
	if version != strconv.Itoa(format) {
		return nil, fmt.Errorf("its stamp has format %q, which only a newer Pawl can read; upgrade Pawl", version)
	}
	inputs := func(prefix string) Inputs {
		digest := func(name string) Digest { return Digest(labels[prefix+name]) }
		return Inputs{Source: digest("source"), Chart: digest("chart"), Values: digest("values")}
	}
	// A damaged number reads as 0, which matches no revision.
	revision, _ := strconv.Atoi(labels[labelRevision])
	attempt, _ := strconv.Atoi(labels[labelAttempt])
	moves, _ := strconv.Atoi(labels[labelMoves])
	began, _ := strconv.ParseInt(labels[labelBegan], 10, 64)
	return &Stamp{
		Owner:    Owner{Kind: labels[labelOwnerKind], Namespace: labels[labelOwnerNamespace], UID: types.UID(labels[labelOwnerUID])},
		Revision: revision,
		Inputs:   inputs(inputsPrefix),
		Failed:   inputs(failedInputsPrefix),
		Attempt:  attempt,
		Retry:    Digest(labels[labelRetry]),
		Hub:      Hub{UID: labels[labelHub], Declaration: labels[labelOwnerName], Moves: moves},
		Began:    began,
	}, nil
}

// SameContent reports whether two sets of inputs render alike, wherever their charts came from.
func (i Inputs) SameContent(other Inputs) bool {
	return i.Chart == other.Chart && i.Values == other.Values
}

// SameDeclaration reports whether two sets of inputs were declared alike, whatever their references were resolved to.
func (i Inputs) SameDeclaration(other Inputs) bool {
	return i.Source == other.Source && i.Values == other.Values
}
