package execute

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/release/records"
)

const (
	tombstoneType   = "pawl.dev/tombstone"
	tombstoneKey    = "tombstone"
	tombstoneFormat = 1
	// maxTombstoneBytes leaves room in a Secret for all but the list.
	maxTombstoneBytes = records.MaxRecordBytes - 16<<10
)

// tombstone outlives an uninstalled release for longestFlight. Without it, a create that arrived late could
// not be told from an object whose release was orphaned or has lost its records.
//
// It says whose rights to act with, so it is a Secret in Pawl's own namespace, which no tenant can write.
type tombstone struct {
	Format int `json:"format"`

	Owner     records.Owner         `json:"owner"`
	Name      string                `json:"name"`
	Release   manifest.Release      `json:"release"`
	Driver    records.Driver        `json:"driver,omitempty"`
	Storage   string                `json:"storage,omitempty"`
	Account   cluster.Account       `json:"account,omitzero"`
	Trusted   bool                  `json:"trusted,omitempty"`
	PawlReads bool                  `json:"pawlReads,omitempty"`
	Remote    *release.Remote       `json:"remote,omitempty"`
	Target    release.TargetAccount `json:"target,omitzero"`
	// NoPrograms is release.Rights.NoKubeconfigAccess.
	NoPrograms bool `json:"noPrograms,omitempty"`

	// Version is the last resourceVersion of the release's head.
	Version string                 `json:"version"`
	Absent  []records.AbsentObject `json:"absent"`
}

// Tombstones are those of one shard.
type Tombstones struct {
	// Client has Pawl's own rights in the cluster that holds the declarations.
	Client           *cluster.Client
	Namespace, Shard string

	// unread holds those that this process has left, by name, until it reads them.
	unread sync.Map
}

func (t *Tombstones) prefix() string {
	return "pawl-tombstone-" + string(records.DigestOf(t.Shard))[:10] + "-"
}

// Has reports whether a Secret has the name of one.
func (t *Tombstones) Has(namespace, name string) bool {
	return namespace == t.Namespace && strings.HasPrefix(name, t.prefix())
}

// leaveTombstone comes before the records are deleted. An uninstall that may not leave one finishes without.
func (o *operation) leaveTombstone(ctx context.Context) error {
	in, intent, stayed := o.Tombstones, o.Intent, map[manifest.Key]bool{}
	for _, object := range o.Objects {
		stayed[unplacedKey(o.View, object)] = manifest.HasResourcePolicy(object) // It may lose its policy at any time.
	}
	absent := mayComeBack(o.View, intent.Inventory.With(o.Inventory), o.Hooks, time.Time{})
	absent = slices.DeleteFunc(absent, func(absent records.AbsentObject) bool { return stayed[absent.Object] })
	if in == nil || len(absent) == 0 {
		return nil
	}
	text := records.Marshal(tombstone{
		Format: tombstoneFormat, Owner: intent.Owner, Name: intent.Name, Release: intent.Release, Driver: intent.Driver,
		Storage: intent.StorageNamespace, PawlReads: intent.PawlReadsReferences, NoPrograms: intent.NoKubeconfigAccess,
		Account: intent.Account, Trusted: intent.Trusted, Remote: intent.Remote, Target: intent.Target,
		Version: o.head().ResourceVersion, Absent: records.Fitting(absent, maxTombstoneBytes),
	})
	name := fmt.Sprintf("%s%s.%s.%.10s", in.prefix(), intent.Release.Namespace, intent.Release.Name, mark.OperationID(o.head()))
	left, err := in.Client.Core.Secrets(in.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Type:       tombstoneType, Immutable: new(true), Data: map[string][]byte{tombstoneKey: []byte(text)},
	}, metav1.CreateOptions{})
	if err == nil {
		in.unread.Store(name, left)
	}
	if cluster.IsObstructed(err) || cluster.IsRejected(err) {
		o.Log.Warn("Cannot leave a tombstone, so a create that is still in flight would stay", "error", err)
		return nil
	}
	return release.Ignore(err, apierrors.IsAlreadyExists)
}

// List returns their names.
func (t *Tombstones) List(ctx context.Context) (names []string, err error) {
	secrets := t.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(t.Namespace)
	list, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + tombstoneType})
	if apierrors.IsForbidden(err) {
		return nil, nil // An uninstall warns of that.
	} else if err != nil {
		return nil, fmt.Errorf("list the tombstones: %w", err)
	}
	for _, secret := range list.Items {
		if t.Has(secret.Namespace, secret.Name) {
			names = append(names, secret.Name)
		}
	}
	return names, nil
}

// Uninstalled is what a tombstone says.
type Uninstalled struct {
	// Intent has the release's name and rights.
	Intent   *release.Intent
	Absences []Absence
	Expires  time.Time
}

// Read returns nil unless there is a tombstone of that name which this version can read.
func (t *Tombstones) Read(ctx context.Context, name string) (*Uninstalled, error) {
	secret, err := t.secret(ctx, name)
	if err != nil {
		return nil, release.Ignore(err, apierrors.IsNotFound)
	}
	var stone tombstone
	err = records.Unmarshal(string(secret.Data[tombstoneKey]), &stone)
	if err != nil || secret.Type != tombstoneType || stone.Format != tombstoneFormat {
		return nil, nil //nolint:nilerr // It is someone else's.
	}
	intent, left := &release.Intent{
		Identity: release.Identity{Owner: stone.Owner, Name: stone.Name},
		Spec:     release.Spec{Release: stone.Release, Driver: stone.Driver, StorageNamespace: stone.Storage},
		Rights: release.Rights{
			Account: stone.Account, Trusted: stone.Trusted, PawlReadsReferences: stone.PawlReads,
			Remote: stone.Remote, Target: stone.Target, NoKubeconfigAccess: stone.NoPrograms,
		},
	}, secret.CreationTimestamp.Time
	return &Uninstalled{intent, absences(stone.Absent, stone.Version, left), left.Add(longestFlight)}, nil
}

func (t *Tombstones) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	if own, found := t.unread.LoadAndDelete(name); found {
		return own.(*corev1.Secret), nil
	}
	return t.Client.Core.Secrets(t.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// Delete removes one that has expired.
func (t *Tombstones) Delete(ctx context.Context, name string) error {
	t.unread.Delete(name) // It may have been read before its create was answered.
	return release.Ignore(t.Client.Core.Secrets(t.Namespace).Delete(ctx, name, metav1.DeleteOptions{}), apierrors.IsNotFound)
}
