package store

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	expiryInterval = 250 * time.Millisecond
	// These keep a backlog of leases from holding up other writes.
	expiriesPerCommit    = 64
	expiredKeysPerCommit = 2000
	leastExpiredKeys     = 8
)

// LeaseStatus describes a lease at a revision.
type LeaseStatus struct {
	Revision int64
	ID       int64
	// TTL is what was granted and Remaining what is left, in seconds.
	TTL, Remaining int64
	Keys           []string
}

// Grant starts a lease of ttl seconds. It chooses an ID if id is 0.
func (s *Store) Grant(ctx context.Context, id, ttl int64) (LeaseStatus, error) {
	if id == 0 {
		id = 1 + rand.Int64N(math.MaxInt64)
	}
	return s.changeLease(ctx, id, func(d *draft, _ backend.Lease, exists bool) error {
		if exists {
			return ErrLeaseExists
		}
		d.setLease(id, ttl)
		return nil
	})
}

// Renew gives a lease its whole time again, unless that has run out.
func (s *Store) Renew(ctx context.Context, id int64) (LeaseStatus, error) {
	return s.changeLease(ctx, id, func(d *draft, lease backend.Lease, exists bool) error {
		if !exists || lease.Deadline.Before(d.now) {
			return ErrLeaseNotFound
		}
		d.setLease(id, lease.TTL)
		return nil
	})
}

// Revoke ends a lease and deletes its keys.
func (s *Store) Revoke(ctx context.Context, id int64) (LeaseStatus, error) {
	return s.changeLease(ctx, id, func(d *draft, _ backend.Lease, exists bool) error {
		if !exists {
			return ErrLeaseNotFound
		}
		d.endLease(id)
		return nil
	})
}

func (s *Store) changeLease(
	ctx context.Context, id int64, change func(d *draft, lease backend.Lease, exists bool) error,
) (LeaseStatus, error) {
	var status LeaseStatus
	err := s.submit(ctx, nil, func(d *draft) error {
		lease, exists := d.lease(id)
		err := change(d, lease, exists)
		lease, _ = d.lease(id)
		status = LeaseStatus{Revision: d.Revision, ID: id, TTL: lease.TTL, Remaining: lease.TTL}
		return err
	})
	if err != nil {
		return LeaseStatus{}, err
	}
	return status, nil
}

// Lease describes a lease and lists its keys.
func (s *Store) Lease(ctx context.Context, id int64) (LeaseStatus, error) {
	if err := s.Sync(ctx); err != nil {
		return LeaseStatus{}, err
	}
	current := s.state.Load()
	lease, exists := current.lease(id)
	if !exists {
		return LeaseStatus{}, ErrLeaseNotFound
	}
	remaining := max(0, lease.Deadline.Sub(s.now())/time.Second)
	return LeaseStatus{
		Revision: current.Revision, ID: id, TTL: lease.TTL, Remaining: int64(remaining), Keys: current.keysOf(id),
	}, nil
}

// Leases lists all leases.
func (s *Store) Leases(ctx context.Context) ([]backend.Lease, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	return s.state.Load().leases.Items(), nil
}

// expireLeases runs in every process. An expiry is decided like any other write, so it happens once.
func (s *Store) expireLeases() {
	keys := newPace(leastExpiredKeys, expiredKeysPerCommit, expiredKeysPerCommit)
	split := false
	s.every(expiryInterval, func() {
		for len(s.state.Load().expired(s.now())) > 0 {
			s.lags.expire.Due(time.Now())
			limit, maySplit, started := keys.size(), split, time.Now()
			err := s.submit(s.running, nil, func(d *draft) error {
				d.expire(limit, maySplit)
				return nil
			})
			// The committer has logged any failure. An outage says nothing of the step's size.
			if err != nil && (s.Health() != nil || errors.Is(err, backend.ErrReadOnly)) {
				return
			}
			if keys.adjust(err, limit, time.Since(started), s.options.Timeout/2); err != nil {
				split = true
				return
			}
		}
		split = false
		s.lags.expire.Done()
	})
}

// expire ends leases that have run out, until about limit keys have gone. A lease's keys
// go in one revision, as in etcd, unless split says that the database could not take that.
func (d *draft) expire(limit int, split bool) {
	for _, id := range d.expired(d.now) {
		keys := d.keysOf(id)
		if split && len(keys) > limit {
			for _, key := range keys[:limit] {
				d.remove(key)
			}
			return
		}
		d.endLease(id)
		if limit -= len(keys); limit <= 0 {
			return
		}
	}
}

func (s *state) expired(now time.Time) (ids []int64) {
	s.leases.Scan(func(lease backend.Lease) bool {
		if lease.Deadline.Before(now) {
			ids = append(ids, lease.ID)
		}
		return len(ids) < expiriesPerCommit
	})
	return ids
}
