package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	tombstoneType   = "pawl.dev/tombstone"
	tombstoneKey    = "tombstone"
	tombstoneFormat = 1
)

// tombstone outlives an uninstalled release for longestFlight. Without it, a create that arrived late could
// not be told from an object whose release was orphaned or has lost its records.
//
// It says whose rights to act with, so it is a Secret in Pawl's own namespace, which no tenant can write.
type tombstone struct {
	Format int `json:"format"`

	Owner   records.Owner         `json:"owner"`
	Name    string                `json:"name"`
	Release manifest.Release      `json:"release"`
	Driver  records.Driver        `json:"driver,omitempty"`
	Account cluster.Account       `json:"account,omitzero"`
	Trusted bool                  `json:"trusted,omitempty"`
	Remote  *release.Remote       `json:"remote,omitempty"`
	Target  release.TargetAccount `json:"target,omitzero"`

	// Version is the last resourceVersion of the release's head.
	Version string             `json:"version"`
	Absent  []records.Absentee `json:"absent"`
}

func (t tombstone) intent() *release.Intent {
	return &release.Intent{
		Identity: release.Identity{Owner: t.Owner, Name: t.Name},
		Spec:     release.Spec{Release: t.Release, Driver: t.Driver},
		Rights:   release.Rights{Account: t.Account, Trusted: t.Trusted, Remote: t.Remote, Target: t.Target},
	}
}

func (e *Engine) tombstonePrefix() string {
	return "pawl-tombstone-" + string(records.DigestOf(e.Shard))[:10] + "-"
}

// IsTombstone reports whether a Secret has the name of one of this shard's tombstones.
func (e *Engine) IsTombstone(namespace, name string) bool {
	return namespace == e.TombstoneNamespace && strings.HasPrefix(name, e.tombstonePrefix())
}

// leaveTombstone comes before the records are deleted. An uninstall that may not leave one finishes without.
func (o *operation) leaveTombstone(ctx context.Context) error {
	home, intent, absent := o.home(), o.intent, o.mayComeBack(o.intent.Inventory, o.plan.hooks, time.Time{})
	if home.TombstoneNamespace == "" || len(absent) == 0 {
		return nil
	}
	own, err := home.Cluster.As(cluster.Account{})
	if err != nil {
		return err
	}
	text, _ := json.Marshal(tombstone{ // It holds only plain values.
		Format: tombstoneFormat, Owner: intent.Owner, Name: intent.Name, Release: intent.Release, Driver: intent.Driver,
		Account: intent.Account, Trusted: intent.Trusted, Remote: intent.Remote, Target: intent.Target,
		Version: o.head().ResourceVersion, Absent: absent,
	})
	name := fmt.Sprintf("%s%s.%s.%.10s", home.tombstonePrefix(), intent.Release.Namespace, intent.Release.Name, operationID(o.head()))
	_, err = own.Core.Secrets(home.TombstoneNamespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Type:       tombstoneType, Immutable: new(true), Data: map[string][]byte{tombstoneKey: text},
	}, metav1.CreateOptions{})
	if cluster.IsObstructed(err) || cluster.IsRejected(err) {
		o.log().Warn("Cannot leave a tombstone, so a create that is still in flight would stay", "error", err)
		return nil
	}
	return ignore(err, apierrors.IsAlreadyExists)
}

// Tombstones lists the names of this shard's tombstones.
func (e *Engine) Tombstones(ctx context.Context) (names []string, err error) {
	own, err := e.Cluster.As(cluster.Account{})
	if err != nil {
		return nil, err
	}
	secrets := own.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(e.TombstoneNamespace)
	list, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + tombstoneType})
	if apierrors.IsForbidden(err) {
		return nil, nil // An uninstall warns of that.
	} else if err != nil {
		return nil, fmt.Errorf("list the tombstones: %w", err)
	}
	for _, secret := range list.Items {
		if e.IsTombstone(secret.Namespace, secret.Name) {
			names = append(names, secret.Name)
		}
	}
	return names, nil
}

// Lookout is what a sweeper remembers of one tombstone.
type Lookout struct {
	name   string
	memory *Memory
	// stone is nil until it has been read.
	stone *tombstone
	until time.Time
}

// NewLookout returns a Lookout for the tombstone of that name. news asks for another sweep, and must not block.
func NewLookout(name string, news func()) *Lookout {
	return &Lookout{name: name, memory: NewMemory(news)}
}

// SweepTombstone deletes the late creates of an uninstalled release, with the rights that the release
// had, and in the end the tombstone. It returns when to be called again, or 0 once the tombstone is gone.
func (e *Engine) SweepTombstone(ctx context.Context, lookout *Lookout) (after time.Duration, err error) {
	own, err := e.Cluster.As(cluster.Account{})
	if err != nil {
		return 0, err
	}
	secrets := own.Core.Secrets(e.TombstoneNamespace)
	if lookout.stone == nil {
		secret, err := secrets.Get(ctx, lookout.name, metav1.GetOptions{})
		if err != nil {
			return 0, ignore(err, apierrors.IsNotFound)
		}
		var stone tombstone
		if secret.Type != tombstoneType || json.Unmarshal(secret.Data[tombstoneKey], &stone) != nil || stone.Format != tombstoneFormat {
			return 0, nil //nolint:nilerr // It is not a tombstone that this version wrote.
		}
		lookout.stone, lookout.until = &stone, secret.CreationTimestamp.Add(longestFlight)
	}
	over := time.Now().After(lookout.until)
	p := &pass{Engine: e, memory: lookout.memory, intent: lookout.stone.intent()}
	if err := p.connect(ctx); err != nil && !over {
		return watchFallback, nil // The cluster may come back, and no one is left to tell.
	} else if err == nil {
		if err := p.sweepAbsentees(ctx, lookout, over); err != nil && !over {
			return 0, err
		}
	}
	if !over {
		return max(time.Until(lookout.until), time.Second), nil
	}
	e.Forget(lookout.memory)
	return 0, ignore(secrets.Delete(ctx, lookout.name, metav1.DeleteOptions{}), apierrors.IsNotFound)
}

func (p *pass) sweepAbsentees(ctx context.Context, lookout *Lookout, last bool) error {
	ended := warrant{version: lookout.stone.Version, until: lookout.until}
	if last && lookout.memory.sighted == nil { // No controller ran in time, and a new watch would not be filled yet.
		for _, absentee := range lookout.stone.Absent {
			p.suspectAbsentee(absentee, ended)
		}
	} else {
		p.watchFor(ctx, lookout.stone.Absent, ended)
	}
	return p.undoStrayCreates(ctx)
}
