package cluster

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/transport"

	"pawl.dev/pawl/internal/kube/manifest"
)

const (
	// connectPatience is how long a worker waits for a first answer before it leaves the cluster to wake the release.
	connectPatience = 300 * time.Millisecond
	// linger keeps a cluster that no release uses open for long enough to be swept.
	linger = time.Minute
	// idleWatchLife carries a watch from one wait to the next.
	idleWatchLife = 10 * time.Second
)

// A Remote's watch of Secrets serves these selectors, and that of the releases' own objects.
const (
	RecordSelector        = "owner=helm"
	PendingRecordSelector = RecordSelector + ",status in (pending-install,pending-upgrade,pending-rollback)"
)

// Remotes shares one connection and one set of watches among the releases that use a kubeconfig.
type Remotes struct {
	// Lifetime ends all watches.
	Lifetime context.Context
	// Fence, if set, wraps each transport.
	Fence transport.WrapperFunc
	// Reached, if set, is called once for each Remote when it first answers. Its context ends when that is closed.
	Reached func(context.Context, *Remote)

	mutex sync.Mutex
	open  map[RemoteKey]*Remote
}

// RemoteKey says where a kubeconfig is kept, and whether it may use Pawl's files and programs.
type RemoteKey struct {
	Namespace, Secret, Key string
	Trusted                bool
}

// Remote is another cluster, as one version of a kubeconfig reaches it.
type Remote struct {
	*Cluster
	// Host is fit to show.
	Host string
	// Rendering is held while a chart is rendered for the cluster.
	Rendering sync.Mutex

	watcher    atomic.Pointer[Watcher]
	remotes    *Remotes
	key        RemoteKey
	kubeconfig []byte
	link       *link
	close      context.CancelFunc
	// The rest is guarded by the mutex of remotes.
	version string
	users   map[*Waiter]manifest.Release
}

// Use returns the cluster that a Secret's kubeconfig names. Until Leave, waiter is woken
// when that comes or goes, when its credentials change, and when release's records do.
func (r *Remotes) Use(key RemoteKey, secret *corev1.Secret, waiter *Waiter, release manifest.Release) (*Remote, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	remote := r.open[key]
	// A slow pass must not bring back credentials that have been replaced.
	outdated := remote != nil && isBefore(secret.ResourceVersion, remote.version)
	if remote == nil || !outdated && !bytes.Equal(remote.kubeconfig, secret.Data[key.Key]) {
		replacement, err := r.connect(key, secret.Data[key.Key])
		if err != nil {
			return nil, err
		}
		if remote != nil {
			remote.close()
			remote.wakeUsers(func(manifest.Release) bool { return true })
		}
		if r.open == nil {
			r.open = map[RemoteKey]*Remote{}
		}
		remote, r.open[key] = replacement, replacement
	}
	if !outdated {
		remote.version = secret.ResourceVersion
	}
	remote.users[waiter] = release
	remote.catalog.doubt() // What the pass has read may rest on a CRD that is only just there.
	return remote, nil
}

func (r *Remotes) connect(key RemoteKey, kubeconfig []byte) (*Remote, error) {
	config, err := parseKubeconfig(kubeconfig, key.Trusted)
	if err != nil {
		return nil, err
	}
	remote := &Remote{remotes: r, key: key, kubeconfig: kubeconfig, link: newLink(), users: map[*Waiter]manifest.Release{}}
	if server, err := url.Parse(config.Host); err == nil {
		remote.Host = server.Host
	}
	config.Wrap(remote.link.guard)
	config.Wrap(r.Fence)
	if remote.Cluster, err = New(config); err != nil {
		return nil, errors.New("its certificates or its key cannot be read; check it with: kubectl --kubeconfig FILE version")
	}
	remote.catalog.unwatched = true
	own, err := remote.As(Account{})
	if err != nil {
		return nil, err
	}
	var lifetime context.Context
	lifetime, remote.close = context.WithCancel(r.Lifetime)
	probe := func(ctx context.Context) error {
		err := own.Core.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
		if err == nil && remote.Watcher() == nil {
			err = remote.startWatching(lifetime)
		}
		return err
	}
	go remote.link.run(lifetime, probe, func() { remote.wake(func(manifest.Release) bool { return true }) })
	return remote, nil
}

func (r *Remote) startWatching(lifetime context.Context) error {
	watcher, err := r.newWatcher(lifetime)
	if err != nil {
		return err
	}
	watcher.idleLife = idleWatchLife
	secrets := corev1.SchemeGroupVersion.WithResource("secrets")
	if err := watcher.combine(secrets, RecordSelector, PendingRecordSelector, manifest.OwnedSelector); err != nil {
		return err
	}
	r.watcher.Store(watcher)
	watcher.Subscribe(secrets, RecordSelector, func(record cache.ObjectName) {
		changed := manifest.Release{Namespace: record.Namespace, Name: manifest.ReleaseByRecordName(record.Name)}
		r.wake(func(release manifest.Release) bool { return release == changed })
	})
	if r.remotes.Reached != nil {
		r.remotes.Reached(lifetime, r)
	}
	return nil
}

// Watcher is nil until the cluster has first answered.
func (r *Remote) Watcher() *Watcher { return r.watcher.Load() }

func (r *Remote) wake(concerns func(manifest.Release) bool) {
	r.remotes.mutex.Lock()
	defer r.remotes.mutex.Unlock()
	r.wakeUsers(concerns)
}

func (r *Remote) wakeUsers(concerns func(manifest.Release) bool) {
	for waiter, release := range r.users {
		if concerns(release) {
			waiter.Wake()
		}
	}
}

// Reachable returns nil if the cluster answered its last probe, and does not wait for one that has stopped.
func (r *Remote) Reachable() error {
	select {
	case <-r.link.probed:
	case <-time.After(connectPatience):
	}
	_, err := r.link.state()
	return err
}

// Forget ends a waiter's interests in the cluster's objects.
func (r *Remote) Forget(waiter *Waiter) {
	if watcher := r.Watcher(); watcher != nil {
		watcher.Forget(waiter)
	}
}

// Leave undoes Use. A cluster that nobody uses is closed after a while.
func (r *Remote) Leave(waiter *Waiter) {
	r.Forget(waiter)
	r.remotes.mutex.Lock()
	defer r.remotes.mutex.Unlock()
	if delete(r.users, waiter); len(r.users) > 0 {
		return
	}
	time.AfterFunc(linger, func() {
		r.remotes.mutex.Lock()
		defer r.remotes.mutex.Unlock()
		if len(r.users) == 0 && r.remotes.open[r.key] == r {
			r.close()
			delete(r.remotes.open, r.key)
		}
	})
}
