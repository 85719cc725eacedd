package etcdapi

import (
	"cmp"
	"context"
	"net"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// header names the one cluster and member that there are.
func header(revision int64) *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: memberID, MemberId: memberID, Revision: revision, RaftTerm: 1}
}

const memberID = 1

type clusterService struct {
	pb.UnimplementedClusterServer
	service
}

// MemberList names this process alone, since it does not know of the others on its database.
func (s *clusterService) MemberList(ctx context.Context, _ *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	member := &pb.Member{ID: memberID, Name: "pawl-store"}
	if client, ok := peer.FromContext(ctx); ok {
		member.ClientURLs = []string{reachedBy(client)}
	}
	return &pb.MemberListResponse{Header: header(s.store.Revision()), Members: []*pb.Member{member}}, nil
}

// reachedBy returns a URL that works for this client, which may go on to use it.
func reachedBy(client *peer.Peer) string {
	scheme, address := "http", client.LocalAddr.String()
	secure, isSecure := client.AuthInfo.(credentials.TLSInfo)
	if client.LocalAddr.Network() == "unix" {
		absolute, _ := filepath.Abs(address)
		scheme, address = "unix", cmp.Or(absolute, address)
	} else if host, port, err := net.SplitHostPort(address); err == nil {
		// The certificate may have only the name that the client asked for.
		address = net.JoinHostPort(cmp.Or(secure.State.ServerName, host), port)
	}
	if isSecure {
		scheme += "s"
	}
	return scheme + "://" + address
}

type maintenanceService struct {
	pb.UnimplementedMaintenanceServer
	service
}

// Status answers even when the database does not, since the API server switches features off for want of a version.
func (s *maintenanceService) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	response := &pb.StatusResponse{Header: header(s.store.Revision()), Version: s.options.Version, Leader: memberID, RaftTerm: 1}
	err := s.store.Health()
	if err == nil {
		response.DbSize, err = s.store.Size(ctx)
		response.DbSizeInUse = response.DbSize
	}
	if err = cmp.Or(err, s.store.Ready()); err != nil {
		response.Errors = []string{err.Error()}
	}
	return response, nil
}

// Alarm reports a full disk. That alarm ends by itself, so there is none to disarm.
func (s *maintenanceService) Alarm(_ context.Context, r *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	response := &pb.AlarmResponse{Header: header(s.store.Revision())}
	switch {
	case r.Action == pb.AlarmRequest_ACTIVATE:
		return nil, unimplemented("raising an alarm")
	case r.Action == pb.AlarmRequest_GET && s.store.Full():
		response.Alarms = []*pb.AlarmMember{{MemberID: memberID, Alarm: pb.AlarmType_NOSPACE}}
	}
	return response, nil
}

// Snapshot names the way to what its caller wants.
func (s *maintenanceService) Snapshot(*pb.SnapshotRequest, pb.Maintenance_SnapshotServer) error {
	return unimplemented("Snapshot; use pawl-store backup")
}
