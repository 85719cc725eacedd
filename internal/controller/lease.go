package controller

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/internal/release/records"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// retryPeriod also bounds how long a lease that was handed over lies free.
	retryPeriod = time.Second
)

var errLeaseExpired = errors.New("this replica's lease has run out")

// electLeader sets up a lease for this shard, and returns a wrapper that refuses
// writes once it has run out. A process that was frozen would otherwise go on writing
// until its next attempt to renew had failed.
func electLeader(config *rest.Config, settings *manager.Options, options Options) (transport.WrapperFunc, error) {
	own := rest.CopyConfig(config)
	own.Timeout = renewDeadline / 2
	leases, err := coordinationv1.NewForConfig(own)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only helps people to tell who leads.
	name := "pawl"
	if !options.Shard.Empty() {
		name += "-" + string(records.DigestOf(options.Shard.String()))[:10]
	}
	lock := &fencingLock{log: options.Log, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.LeaseNamespace, Name: name},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}
	settings.LeaderElection, settings.LeaderElectionID, settings.LeaderElectionResourceLockInterface = true, name, lock
	settings.LeaderElectionReleaseOnCancel = true
	settings.LeaseDuration, settings.RenewDeadline = new(leaseDuration), new(renewDeadline)
	settings.RetryPeriod = new(retryPeriod)
	return func(next http.RoundTripper) http.RoundTripper { return fence{lock, next} }, nil
}

// fencingLock knows until when this process certainly holds the lease.
type fencingLock struct {
	resourcelock.Interface
	log     *slog.Logger
	expires atomic.Pointer[time.Time]
}

func (l *fencingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *fencingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

type leaseWrite func(context.Context, resourcelock.LeaderElectionRecord) error

func (l *fencingLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send leaseWrite) error {
	if record.HolderIdentity != l.Identity() {
		l.expires.Store(nil)
		return send(ctx, record)
	}
	// Others count from when they see the write, which is no earlier than this.
	expires := time.Now().Add(leaseDuration)
	if err := send(ctx, record); err != nil {
		return err
	}
	if l.expires.Swap(&expires) == nil {
		l.log.Info("Took the lease", "object", "Lease "+l.Describe())
	}
	return nil
}

type fence struct {
	lock *fencingLock
	next http.RoundTripper
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	expires := f.lock.expires.Load()
	if request.Method != http.MethodGet && (expires == nil || time.Now().After(*expires)) {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, errLeaseExpired
	}
	return f.next.RoundTrip(request)
}
