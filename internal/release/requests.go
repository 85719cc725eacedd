package release

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/release/records"
)

// Requests are what a person has asked for.
type Requests struct {
	Suspend bool
	// Force, Refresh and Retry are tokens. A new one causes an upgrade, a poll or another try.
	Force, Refresh, Retry string
	// SkipHooks is what that retry passes over.
	SkipHooks []string
	Approval  Approval
	Rollback  RollbackRequest
	// TakeOver holds the annotation of that name.
	TakeOver string
}

// RetryToken returns Retry as a stamp has it.
func (r *Requests) RetryToken() records.Digest { return tokenOf(r.Retry) }

// RefreshToken returns Refresh as an operation has it.
func (r *Requests) RefreshToken() records.Digest { return tokenOf(r.Refresh) }

func tokenOf(text string) records.Digest {
	if text == "" {
		return ""
	}
	return records.DigestOf(text)
}

// AsksForRetry reports whether there is a token that stamp has not used up.
func (r *Requests) AsksForRetry(stamp *records.Stamp) bool {
	return r.Retry != "" && (stamp == nil || stamp.Retry != r.RetryToken())
}

// LossMark is the value for RecordsLost. It notes the retry token of the moment, since only a later one answers the loss.
func (r *Requests) LossMark() string { return string(records.DigestOf(r.Retry)) }

// AsksToTakeUp reports whether a retry answers the loss of the release's records.
func (i *Intent) AsksToTakeUp() bool {
	return i.Retry != "" && (i.InFile() || (i.RecordsLost != "" && i.RecordsLost != i.LossMark()))
}

// Approval says which plans may run.
type Approval struct {
	Manual bool
	// Given lists the digests that a person has approved.
	Given []string
	// Used is the last one that began. It is part of the next digest, so that no loss of records revives an approval.
	Used records.Digest
}

// Allows reports whether a plan may run.
func (a Approval) Allows(plan records.Digest) bool {
	return !a.Manual || slices.Contains(a.Given, string(plan))
}

// RollbackRequest is a person's wish to go back to a revision. It counts only
// while From is the newest record, so the rollback's own record uses it up.
type RollbackRequest struct {
	Revision int
	From     types.UID
}

// ParseRollbackRequest reads what String wrote. Any other text asks for nothing.
func ParseRollbackRequest(text string) RollbackRequest {
	number, from, _ := strings.Cut(text, "@")
	revision, _ := strconv.Atoi(number)
	return RollbackRequest{Revision: revision, From: types.UID(from)}
}

func (r RollbackRequest) String() string { return fmt.Sprintf("%d@%s", r.Revision, r.From) }

// NewRollbackRequest checks that a history can go back to a revision.
// Zero stands for the last one before the head that succeeded.
func NewRollbackRequest(history records.History, owner records.Owner, revision int) (RollbackRequest, error) {
	head := history.Head()
	var choices []string
	var chosen int
	for _, entry := range history.BeforeHead() {
		if entry.Succeeded() {
			if choices = append(choices, strconv.Itoa(entry.Revision)); revision == 0 || revision == entry.Revision {
				chosen = entry.Revision
			}
		}
	}
	var err error
	switch stamp := history.LastStamp(); {
	case len(history.Live()) == 0:
		err = errors.New("the release is not installed")
	case stamp == nil || stamp.Owner != owner:
		err = errors.New("this declaration has neither installed nor adopted the release; use helm rollback")
	case head.Busy() && !head.Resumable():
		err = fmt.Errorf("revision %d is %s, and Pawl did not start that; wait until it ends", head.Revision, head.Status)
	case len(choices) == 0:
		err = fmt.Errorf("the history has no successful revision before %d", head.Revision)
	case chosen == 0:
		err = fmt.Errorf("revision %d is not an earlier one that succeeded; choose from %s", revision, strings.Join(choices, ", "))
	}
	return RollbackRequest{Revision: chosen, From: head.UID}, err
}
