package transfer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// A page aims for pageBytes. One over maxPageBytes is refused unread, and asked for again with fewer keys.
	pageBytes    = 8 << 20
	maxPageBytes = 64 << 20
	maxPageKeys  = 10_000

	dialTimeout    = 15 * time.Second
	requestTimeout = 2 * time.Minute
	// firstKey sorts before any other. As the end of a range, it means no end.
	firstKey = "\x00"

	// Each API server rewrites a key under this prefix every 10 seconds, with a lease of 15.
	heartbeatPrefix = "/registry/masterleases/"
	heartbeatWait   = 30 * time.Second
)

// Etcd says how to reach a running etcd.
type Etcd struct {
	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
}

// etcdSource is an etcd as of one revision.
type etcdSource struct {
	client *clientv3.Client
	at     extent
	// lasting counts the keys without a lease, as of the last scan.
	lasting int64
}

// OpenEtcd connects to etcd, and checks that no API server is using it.
func OpenEtcd(ctx context.Context, etcd Etcd, progress Progress) (Source, error) {
	config := clientv3.Config{
		Endpoints: etcd.Endpoints, TLS: etcd.TLS,
		Context: ctx, DialTimeout: dialTimeout, MaxCallRecvMsgSize: maxPageBytes, Logger: zap.NewNop(),
	}
	if err := probe(ctx, config); err != nil {
		return nil, err
	}
	config.Username, config.Password = etcd.Username, etcd.Password
	client, err := clientv3.New(config)
	if err != nil {
		return nil, fmt.Errorf("log in to etcd: %w", err)
	}
	source := &etcdSource{client: client}
	if err := source.open(ctx, progress); err != nil {
		_ = client.Close()
		return nil, err
	}
	return source, nil
}

// probe goes around etcd's client, which would retry a failed connection until it timed out, and then not say why.
func probe(ctx context.Context, config clientv3.Config) error {
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	leases := etcdserverpb.NewLeaseClient(client.ActiveConnection())
	_, err = leases.LeaseTimeToLive(ctx, &etcdserverpb.LeaseTimeToLiveRequest{ID: 1})
	switch answer := status.Convert(err); answer.Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Unimplemented:
		return fmt.Errorf("cannot talk to etcd: %s; check the address and the --from-*-file flags", answer.Message())
	case codes.Unknown:
		// kine has no leases to ask about, and does not list all its keys as etcd does.
		return fmt.Errorf("it is not etcd (%s); if it is kine, stop it and name its database", answer.Message())
	}
	return nil
}

func (s *etcdSource) open(ctx context.Context, progress Progress) (err error) {
	if err := s.awaitSilence(ctx, progress); err != nil {
		return err
	}
	if s.at, err = s.current(ctx); err == nil && s.at.keys == 0 {
		return errors.New("it holds no keys; check the endpoint")
	}
	return err
}

// awaitSilence waits for the API servers' heartbeats to expire, which those of a running one never do.
func (s *etcdSource) awaitSilence(ctx context.Context, progress Progress) error {
	var since int64
	for deadline := time.Now().Add(heartbeatWait); time.Now().Before(deadline); {
		found, err := s.get(ctx, heartbeatPrefix, clientv3.WithPrefix())
		if err != nil || !slices.ContainsFunc(found.Kvs, func(kv *mvccpb.KeyValue) bool { return kv.Lease != 0 }) {
			return err
		}
		if since == 0 {
			since = found.Header.Revision
			progress.note("Waiting up to 15 seconds to see whether an API server is still running")
		}
		for _, kv := range found.Kvs {
			if kv.ModRevision > since {
				return fmt.Errorf("%w: %q was just written; %s", ErrBusy, kv.Key, stopClients)
			}
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *etcdSource) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := s.client.Get(ctx, key, options...)
	if errors.Is(err, rpctypes.ErrCompacted) {
		err = fmt.Errorf("%w: it was compacted during the import; %s", ErrBusy, stopClients)
	}
	return found, err
}

func (s *etcdSource) current(ctx context.Context) (extent, error) {
	found, err := s.get(ctx, firstKey, clientv3.WithFromKey(), clientv3.WithCountOnly())
	if err != nil {
		return extent{}, err
	}
	return extent{revision: found.Header.Revision, keys: found.Count}, nil
}

func (s *etcdSource) extent() extent { return s.at }

func (s *etcdSource) scan(ctx context.Context, visit func(backend.Record) error) error {
	s.lasting = 0
	return s.page(ctx, s.at.revision, func(kv *mvccpb.KeyValue) error {
		if kv.Lease == 0 {
			s.lasting++
		}
		return visit(backend.Record{Value: kv.Value, Entry: backend.Entry{
			Key: string(kv.Key), Ref: backend.Ref{Revision: kv.ModRevision},
			CreateRevision: kv.CreateRevision, Version: kv.Version, Lease: kv.Lease,
		}})
	})
}

func (s *etcdSource) page(ctx context.Context, revision int64, visit func(*mvccpb.KeyValue) error) error {
	for from, limit := firstKey, int64(32); ; {
		found, err := s.get(ctx, from, clientv3.WithFromKey(), clientv3.WithRev(revision), clientv3.WithLimit(limit))
		if status.Code(err) == codes.ResourceExhausted && limit > 1 {
			limit = max(1, limit/8)
			continue
		}
		if err != nil {
			return err
		}
		var size int64
		for _, kv := range found.Kvs {
			if err := visit(kv); err != nil {
				return err
			}
			size += int64(len(kv.Key) + len(kv.Value))
		}
		if !found.More || len(found.Kvs) == 0 {
			return nil
		}
		from = string(found.Kvs[len(found.Kvs)-1].Key) + firstKey
		limit = max(1, min(2*limit, maxPageKeys, limit*pageBytes/size))
	}
}

// checkUnmoved allows keys to have expired, as events go on doing for an hour after a cluster has stopped.
func (s *etcdSource) checkUnmoved(ctx context.Context) error {
	now, err := s.current(ctx)
	if err != nil || now.revision == s.at.revision {
		return err
	}
	moved := fmt.Errorf("%w: it went from revision %d to %d during the import; %s",
		ErrBusy, s.at.revision, now.revision, stopClients)
	var lasting int64
	err = s.page(ctx, now.revision, func(kv *mvccpb.KeyValue) error {
		if kv.ModRevision > s.at.revision {
			return moved
		}
		if kv.Lease == 0 {
			lasting++
		}
		return nil
	})
	if err == nil && lasting != s.lasting {
		return moved
	}
	return err
}

// leases gives each its remaining time. One that has ended meanwhile takes its keys with it once the store runs.
func (s *etcdSource) leases(ctx context.Context, ids map[int64]bool) ([]backend.Lease, error) {
	var leases []backend.Lease
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		found, err := s.client.TimeToLive(request, clientv3.LeaseID(id))
		cancel()
		if err != nil {
			return nil, fmt.Errorf("read the lease %x: %w", id, err)
		}
		lease := startLease(id, max(0, found.TTL), time.Now())
		lease.TTL = max(1, found.GrantedTTL)
		leases = append(leases, lease)
	}
	return leases, nil
}

func (s *etcdSource) Close() error { return s.client.Close() }
