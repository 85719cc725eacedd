package records

import "k8s.io/apimachinery/pkg/types"

// Notes are left on a record for whoever reads it later, and are no part of an operation.
const (
	labelOfferedBy      = labelPrefix + "offered-by"
	inventoryAnnotation = labelPrefix + "offered-inventory"
	// labelFollowed holds the record's own revision number, since Helm copies labels.
	labelFollowed = labelPrefix + "followed"

	// maxOfferedInventory leaves half of an object's annotations to the uninstall that may follow.
	maxOfferedInventory = 128 << 10
)

// Offer says that a declaration is being deleted, and that another may have its release.
type Offer struct {
	By types.UID
	// Inventory is that declaration's. It is "" if it was too long, or Helm has written the record since.
	Inventory string
}

// Offer returns the offer of the release's owner, unless there is none or the uninstall has begun.
func (h History) Offer() (Offer, bool) {
	head, stamp := h.Head(), h.LastStamp()
	isKept := head.Status == Uninstalled && head.Operation != nil && head.Operation.Options.Removal.KeepHistory
	isOwners := stamp != nil && head.Offer.By != "" && head.Offer.By == stamp.Owner.UID
	return head.Offer, isOwners && head.Status != Uninstalling && !isKept
}

// LacksHead reports whether the newest record shows that there was a later one.
func (h History) LacksHead() bool { return h.Head().Status == Superseded || h.Head().Followed }
