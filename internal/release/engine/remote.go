package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// In returns an engine for the releases in another cluster, which must have answered.
func (e *Engine) In(remote *cluster.Remote) *Engine {
	there := *e
	there.Cluster, there.Watcher, there.Mirrors, there.local = remote.Cluster, remote.Watcher(), nil, e.home()
	return &there
}

// home returns the engine of the cluster that holds the declarations.
func (e *Engine) home() *Engine {
	if e.local != nil {
		return e.local
	}
	return e
}

// reach points the pass at the cluster where the release runs.
func (p *pass) reach(ctx context.Context) (err error) {
	p.Engine = p.home()
	if p.beside, err = p.Cluster.As(p.intent.Account); err != nil {
		return err
	}
	if p.client = p.beside; p.intent.Remote == nil {
		p.memory.useRemote(nil)
		return p.actLocally(ctx)
	}
	remote, err := p.openRemote(ctx)
	if err != nil {
		p.memory.useRemote(nil)
		return err
	}
	p.memory.useRemote(remote)
	// The cluster wakes the release when either changes.
	switch err := remote.Reachable(); {
	case errors.Is(err, cluster.ErrConnecting):
		return paused(release.Progressing, release.ReasonConnecting, 0, "connecting to %s", remote.Host)
	case err != nil:
		return paused(release.Retrying, release.ReasonClusterUnreachable, 0, "cluster %s cannot be reached: %s; Pawl carries on when it answers, or when Secret %s is corrected",
			remote.Host, err, p.intent.Remote.Secret)
	}
	p.Engine = p.In(remote)
	account, err := p.targetAccount(ctx)
	if err == nil {
		p.client, err = remote.As(account)
	}
	return err
}

// actLocally takes on the target account in the cluster that holds the declaration.
func (p *pass) actLocally(ctx context.Context) error {
	if !p.intent.HasTargetRights() {
		return nil
	}
	if !p.intent.Trusted {
		return fault.Permanent(release.ReasonForbidden, "targetServiceAccount needs a trusted namespace and no serviceAccountName; remove it, and use serviceAccountName alone")
	}
	account, err := p.targetAccount(ctx)
	if err == nil {
		p.client, err = p.Cluster.As(account)
	}
	return err
}

func (p *pass) targetAccount(ctx context.Context) (cluster.Account, error) {
	account := p.intent.Target.Account
	if !p.intent.Target.Optional {
		return account, nil
	}
	own, err := p.Cluster.As(cluster.Account{})
	if err == nil {
		_, err = own.Core.ServiceAccounts(account.Namespace).Get(ctx, account.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return cluster.Account{}, nil
	}
	return account, err
}

// openRemote reads the kubeconfig each time, since the right to read it is what entitles a declaration to the cluster.
func (p *pass) openRemote(ctx context.Context) (*cluster.Remote, error) {
	key := cluster.RemoteKey{Namespace: p.intent.Owner.Namespace, Secret: p.intent.Remote.Secret, Key: p.intent.Remote.Key, Trusted: p.intent.MayUseMachine() && !p.intent.NoKubeconfigAccess}
	entries, supplied := p.intent.Supplied[manifest.NewKey(manifest.Secret, key.Namespace, key.Secret)]
	secret := &corev1.Secret{Data: entries}
	var err error
	if !supplied {
		secret, err = p.beside.Core.Secrets(key.Namespace).Get(ctx, key.Secret, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, fault.Permanent(release.ReasonKubeConfigMissing, "Secret %s/%s does not exist; create it, with a kubeconfig under the key %s", key.Namespace, key.Secret, key.Key)
	case cluster.IsUnauthorized(err):
		return nil, fault.Permanent(release.ReasonKubeConfigMissing, "%s may not read Secret %s/%s; grant it that with a RoleBinding, or name another account in serviceAccountName",
			describeAccount(p.intent.Account), key.Namespace, key.Secret)
	case err != nil:
		return nil, fmt.Errorf("read Secret %s/%s: %w", key.Namespace, key.Secret, err)
	case len(secret.Data[key.Key]) == 0:
		return nil, fault.Permanent(release.ReasonKubeConfigInvalid, "Secret %s/%s has no key %s; add it, or name another in kubeConfig.secretRef.key", key.Namespace, key.Secret, key.Key)
	}
	remote, err := p.Remotes.Use(key, secret, p.memory.waiter, p.intent.Release)
	if errors.Is(err, cluster.ErrUntrustedKubeconfig) && p.intent.Trusted { // Only a command withholds what the declaration may do.
		err = errors.New("the kubeconfig would read this machine's files or run its programs; if you trust it, pass --trust")
	}
	if err != nil {
		return nil, fault.Permanent(release.ReasonKubeConfigInvalid, "key %s of Secret %s/%s: %w", key.Key, key.Namespace, key.Secret, err)
	}
	return remote, nil
}

// confirmRemote returns records.ErrStale unless the kubeconfig is still the one that the pass connected with.
// Otherwise a change made after the Secret was pointed elsewhere could be carried out in the old cluster.
func (p *pass) confirmRemote(ctx context.Context) error {
	if p.intent.Remote == nil {
		return nil
	}
	remote, err := p.openRemote(ctx)
	if err != nil && !fault.IsPermanent(err) {
		return err
	}
	if remote == p.memory.remote {
		return nil
	}
	p.memory.useRemote(remote)
	return records.ErrStale
}

func describeAccount(account cluster.Account) string {
	if account == (cluster.Account{}) {
		return "Pawl's own account"
	}
	return "service account " + account.String()
}

func (m *Memory) useRemote(remote *cluster.Remote) {
	if m.remote != nil && m.remote != remote {
		m.remote.Leave(m.waiter)
	}
	m.remote = remote
}

// withoutCluster decides what becomes of a deleted declaration whose cluster is out of reach.
// One that may come back is waited for. Without a kubeconfig, as in a deleted namespace, it never will.
// Nothing has been read, so only the declaration's own compare-and-swap shows that the intent is current.
func (p *pass) withoutCluster(ctx context.Context, cause error) error {
	if err := p.spareIfKindGoes(ctx, nil); err != nil {
		return err
	}
	wait, _ := errors.AsType[*pause](cause)
	switch {
	case !p.intent.HasFinalizer, p.intent.Orphan && (fault.IsPermanent(cause) || (wait != nil && wait.reason == release.ReasonClusterUnreachable)):
		return p.letGo(ctx)
	case fault.ReasonOf(cause) == release.ReasonKubeConfigMissing:
		return p.leaveRemote(ctx, release.ReasonKubeConfigMissing, cause)
	}
	return cause
}

// leaveRemote ends a deletion for which the rights have been lacking for long enough.
func (p *pass) leaveRemote(ctx context.Context, reason fault.Reason, cause error) error {
	if p.intent.Orphan {
		return p.letGo(ctx)
	}
	if deadline := p.refusedSince().Add(p.intent.Options.Timeout); time.Now().Before(deadline) {
		return paused(release.Retrying, reason, min(until(deadline), blockedRecheck), "%s; after %s of this, Pawl gives up and leaves the release running",
			cause, p.intent.Options.Timeout)
	}
	p.warn(release.EventUninstallIncomplete, "release %s may be left running in its cluster, for want of rights; remove it there with helm uninstall", p.intent.Release)
	p.log().Warn("Gave up an uninstall for lack of rights", "reason", reason)
	return p.letGo(ctx)
}
