package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// Intent is a declaration in the engine's terms, whichever kind of object it came from.
type Intent struct {
	Identity
	Release manifest.Release
	// Account makes every read and write for this release in the cluster that holds the declaration.
	Account cluster.Account
	// Trusted lets the declaration name Pawl's own files and programs, and objects in other namespaces.
	Trusted bool
	// NoLocalAccess takes the files and programs back: a person's command runs on a machine that is not the declaration's to use.
	NoLocalAccess bool
	// NoKubeconfigAccess takes them from the kubeconfig alone, which whoever trusts a file may never have seen.
	NoKubeconfigAccess bool
	// Remote is nil if the release is in that cluster too.
	Remote *Remote
	// Target is impersonated in the cluster where the release runs.
	Target TargetAccount

	Driver records.Driver
	// Invalid is set if the declaration cannot be translated. It can still be uninstalled.
	Invalid error

	Chart source.Ref
	// Access may be nil. AccessFrom lists the Secrets and ConfigMaps that it reads.
	Access     Access
	AccessFrom []manifest.Key
	// Interval is how often a floating version is resolved again. Zero means never.
	Interval time.Duration
	// KeepVersions, if set, is a range. A release that has a version in it stays there, whatever Chart says.
	KeepVersions string
	// Refresh is a token. A new one makes a poll due.
	Refresh string
	// Values are merged in order, later over earlier.
	Values  []ValueLayer
	Patches []render.Patch
	// Supplied holds the entries of the Secrets and ConfigMaps that came in the declaration's files. They hide the cluster's.
	Supplied map[manifest.Key]map[string][]byte
	// Kustomization may be nil.
	Kustomization  *v1alpha1.Kustomization
	ForceNamespace bool
	Force          string

	// Retry is a person's token, and SkipHooks what that retry passes over.
	Retry     string
	SkipHooks []string
	Approval  Approval
	Rollback  RollbackRequest

	Options records.Options
	// KeepClientSide sets Options.ClientSide if the head was applied client-side.
	KeepClientSide bool
	// FromFleet is set if the declaration stands in for a bundle of Fleet's. Its records say that they were applied
	// client-side: Fleet's Helm follows that, and would otherwise conflict with Pawl's fields at each later upgrade.
	FromFleet            bool
	CreateNamespace      bool
	NamespaceMetadata    *v1alpha1.NamespaceMetadata
	Drift                v1alpha1.Drift
	CRDs                 v1alpha1.CRDPolicy
	CRDsInUse            CRDsInUse
	SkipSchemaValidation bool
	Preflight            bool
	RollBack             bool
	Retries              int
	MaxHistory           int
	Orphan               bool
	Suspend              bool
	// DeleteData consents to deleting the objects that hold data.
	DeleteData bool
	// OtherWriter, if set, names another controller that acts on the release, and the remedy. Pawl then leaves the release alone.
	OtherWriter string
	// TakeOver, ClusterID and RecordsLost hold the annotations of those names.
	TakeOver, ClusterID, RecordsLost string

	// Inherited is set if a controller that Pawl replaces has managed this declaration.
	// An unstamped release is then that controller's work, and so this declaration's.
	Inherited bool
	// Held is set once the declaration has its finalizer.
	Held      bool
	Inventory Inventory

	// spared says why the engine has set Orphan.
	spared string
}

// Remote says how to reach a release in another cluster.
type Remote struct {
	// Secret is beside the declaration, and has the kubeconfig under Key.
	Secret, Key string
}

// TargetAccount has no effect if it is zero, or is optional and does not exist.
type TargetAccount struct {
	cluster.Account
	Optional bool
}

// hasTargetRights reports whether the release runs with other rights than those of Intent.Account.
func (i *Intent) hasTargetRights() bool { return i.Remote != nil || i.Target != TargetAccount{} }

// CRDsInUse says what happens to a CRD that is due for deletion while it has others' objects.
type CRDsInUse int

// The choices for a CRD in use.
const (
	StallOnCRDsInUse CRDsInUse = iota
	DeleteCRDsInUse
	LeaveCRDsInUse
)

// Location says where the release's records are.
func (i *Intent) Location() records.Location {
	return records.Location{Driver: i.Driver, Namespace: i.Release.Namespace, Name: i.Release.Name}
}

// Identity says which version of which declaration an Intent came from.
type Identity struct {
	Owner      records.Owner
	Name       string
	Generation int64
	// Deleted is when deletion was asked for, or zero.
	Deleted time.Time
}

// Deleting reports whether the declaration is being deleted.
func (i Identity) Deleting() bool { return !i.Deleted.IsZero() }

// ValueLayer is one source of values: the text of a values file, a reference, or an assignment.
type ValueLayer struct {
	// Field names the layer in errors, as the user wrote it.
	Field string
	Text  []byte
	From  *v1alpha1.ValuesSource
	// Set and SetString are in the syntax of Helm's flags of those names.
	Set, SetString string
	// Unwatched keeps a change of this layer from causing an upgrade.
	Unwatched bool
}

// References lists the Secrets and ConfigMaps whose changes matter to the release.
func (i *Intent) References() []manifest.Key {
	keys := slices.Clone(i.AccessFrom)
	for _, layer := range i.Values {
		if layer.From != nil && !layer.Unwatched && !i.readsRemotely(layer) {
			keys = append(keys, i.keyOf(layer))
		}
	}
	if i.Remote != nil {
		keys = append(keys, manifest.NewKey(manifest.Secret, i.Owner.Namespace, i.Remote.Secret))
	}
	return keys
}

func (i *Intent) keyOf(layer ValueLayer) manifest.Key {
	return manifest.Key{Kind: layer.From.Kind, Namespace: cmp.Or(layer.From.TargetClusterNamespace, i.Owner.Namespace), Name: layer.From.Name}
}

func (i *Intent) readsRemotely(layer ValueLayer) bool {
	return i.Remote != nil && layer.From.TargetClusterNamespace != ""
}

func (i *Intent) hasValueReferences() bool {
	for _, layer := range i.Values {
		if layer.From != nil {
			return true
		}
	}
	return false
}

func (i *Intent) retryToken() records.Digest {
	if i.Retry == "" {
		return ""
	}
	return records.DigestOf(i.Retry)
}

// asksForRetry reports whether the declaration has a token that stamp has not used up.
func (i *Intent) asksForRetry(stamp *records.Stamp) bool {
	return i.Retry != "" && (stamp == nil || stamp.Retry != i.retryToken())
}

func (i *Intent) inFile() bool { return i.Owner.Kind == records.FileOwner }

func (i *Intent) mayUseMachine() bool { return i.Trusted && !i.NoLocalAccess }

// Declaration is the engine's handle on the object behind an Intent. Its
// methods never use a cache. Its writes return records.ErrStale if the object
// has changed since Read.
type Declaration interface {
	// Read returns the current intent, or nil if the object is gone.
	Read(ctx context.Context) (*Intent, error)
	// Identify returns the current identity, or the zero one if the object is gone.
	Identify(ctx context.Context) (Identity, error)
	// Blocker returns what a new revision must wait for, or an uninstall if the object is being deleted, or nil.
	// commit is set if the revision would move the release to that commit of its branch or tag.
	Blocker(ctx context.Context, commit string) (*Blocker, error)
	// Hold makes sure of the finalizer, and stores the inventory.
	Hold(ctx context.Context, inventory Inventory) error
	// UseApproval notes that an approved plan has begun.
	UseApproval(ctx context.Context, plan records.Digest) error
	// Note sets an annotation, or removes it if value is "".
	Note(ctx context.Context, annotation, value string) error
	// KindIsBeingRemoved reports whether the object's CRD is being deleted.
	KindIsBeingRemoved(ctx context.Context) (bool, error)
	// LetGo removes the finalizer.
	LetGo(ctx context.Context) error
}

// OwnerFinder returns the name of the declaration that a stamp points to, or "" if it is gone.
type OwnerFinder func(ctx context.Context, owner records.Owner) (string, error)
