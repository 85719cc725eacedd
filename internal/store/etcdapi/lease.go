package etcdapi

import (
	"context"
	"errors"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"pawl.dev/pawl/internal/store"
)

// maxLeaseTTL is etcd's, in seconds.
const maxLeaseTTL = 9_000_000_000

type leaseService struct {
	pb.UnimplementedLeaseServer
	service
}

func (s *leaseService) LeaseGrant(ctx context.Context, r *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	if r.TTL > maxLeaseTTL {
		return nil, rpctypes.ErrGRPCLeaseTTLTooLarge
	}
	lease, err := s.store.Grant(ctx, r.ID, max(1, r.TTL))
	if err != nil {
		return nil, err
	}
	return &pb.LeaseGrantResponse{Header: header(lease.Revision), ID: lease.ID, TTL: lease.TTL}, nil
}

func (s *leaseService) LeaseRevoke(ctx context.Context, r *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	lease, err := s.store.Revoke(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	return &pb.LeaseRevokeResponse{Header: header(lease.Revision)}, nil
}

func (s *leaseService) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// A TTL of 0 tells the client that the lease has ended.
		lease, err := s.store.Renew(stream.Context(), r.ID)
		if err != nil && !errors.Is(err, store.ErrLeaseNotFound) {
			return err
		}
		response := &pb.LeaseKeepAliveResponse{Header: header(s.store.Revision()), ID: r.ID, TTL: lease.TTL}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (s *leaseService) LeaseTimeToLive(ctx context.Context, r *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	lease, err := s.store.Lease(ctx, r.ID)
	if errors.Is(err, store.ErrLeaseNotFound) {
		return &pb.LeaseTimeToLiveResponse{Header: header(s.store.Revision()), ID: r.ID, TTL: -1}, nil
	}
	if err != nil {
		return nil, err
	}
	response := &pb.LeaseTimeToLiveResponse{Header: header(lease.Revision), ID: r.ID, TTL: lease.Remaining, GrantedTTL: lease.TTL}
	if r.Keys {
		for _, key := range lease.Keys {
			response.Keys = append(response.Keys, []byte(key))
		}
	}
	return response, nil
}

func (s *leaseService) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (*pb.LeaseLeasesResponse, error) {
	leases, err := s.store.Leases(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.LeaseLeasesResponse{Header: header(s.store.Revision())}
	for _, lease := range leases {
		response.Leases = append(response.Leases, &pb.LeaseStatus{ID: lease.ID})
	}
	return response, nil
}
