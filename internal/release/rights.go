package release

import (
	"errors"

	"pawl.dev/pawl/internal/kube/cluster"
)

// ErrLocalAccess marks a declaration that names a file of Pawl's, and may not.
var ErrLocalAccess = errors.New("only a trusted namespace may do")

// Rights say where a release runs, and as whom Pawl acts for it.
type Rights struct {
	// Account makes every read and write for this release in the cluster that holds the declaration.
	Account cluster.Account
	// Remote is nil if the release is in that cluster too.
	Remote *Remote
	// Target is impersonated in the cluster where the release runs.
	Target TargetAccount
	// Trusted lets the declaration name Pawl's own files and programs, and objects in other namespaces.
	Trusted bool
	// PawlReadsReferences has the Secrets and ConfigMaps beside the declaration read with Pawl's rights, and not Account's.
	PawlReadsReferences bool
	// NoLocalAccess takes the files and programs back, since a command runs on a person's machine.
	NoLocalAccess bool
	// NoKubeconfigAccess takes them from the kubeconfig alone, which whoever trusts a file may never have seen.
	NoKubeconfigAccess bool
}

// Remote says how to reach a release in another cluster.
type Remote struct {
	// Secret is beside the declaration, and has the kubeconfig under Key. If it is "", Spec.Invalid says why there is none.
	Secret, Key string
	// OtherKey, if set, stands in for a Key that the Secret lacks.
	OtherKey string `json:",omitempty"`
}

// KeyIn returns the key of the kubeconfig among a Secret's entries.
func (r *Remote) KeyIn(entries map[string][]byte) string {
	if len(entries[r.Key]) == 0 && len(entries[r.OtherKey]) > 0 {
		return r.OtherKey
	}
	return r.Key
}

// TargetAccount has no effect if it is zero, or is optional and does not exist.
type TargetAccount struct {
	cluster.Account
	Optional bool
}

// HasTargetRights reports whether the release runs with other rights than those of Account.
func (r *Rights) HasTargetRights() bool { return r.Remote != nil || r.Target != TargetAccount{} }

// IsRestricted reports whether the release runs with other rights than Pawl's own.
func (r *Rights) IsRestricted() bool { return r.Account != cluster.Account{} || r.HasTargetRights() }

// MayUseMachine reports whether the declaration may name the files and programs of the machine that Pawl runs on.
func (r *Rights) MayUseMachine() bool { return r.Trusted && !r.NoLocalAccess }
