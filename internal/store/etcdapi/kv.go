package etcdapi

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
)

type kvService struct {
	pb.UnimplementedKVServer
	service
}

func (s *kvService) Range(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	query, err := queryOf(r)
	if err != nil {
		return nil, err
	}
	listing, err := s.store.Range(ctx, query)
	if err != nil {
		return nil, err
	}
	return rangeResponse(listing), nil
}

func (s *kvService) RangeStream(r *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	query, err := queryOf(r)
	if err != nil {
		return err
	}
	last, err := s.store.Stream(stream.Context(), query, func(records []backend.Record) error {
		return stream.Send(&pb.RangeStreamResponse{RangeResponse: &pb.RangeResponse{Kvs: keyValues(records)}})
	})
	if err != nil {
		return err
	}
	return stream.Send(&pb.RangeStreamResponse{RangeResponse: rangeResponse(last)})
}

func (s *kvService) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	response, err := s.alone(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: r}})
	return response.GetResponsePut(), err
}

func (s *kvService) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	response, err := s.alone(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}})
	return response.GetResponseDeleteRange(), err
}

func (s *kvService) alone(ctx context.Context, op *pb.RequestOp) (*pb.ResponseOp, error) {
	response, err := s.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		return nil, err
	}
	return response.Responses[0], nil
}

func (s *kvService) Txn(ctx context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	if proto.Size(r) > s.options.MaxRequestBytes {
		return nil, rpctypes.ErrGRPCRequestTooLarge
	}
	txn, err := txnOf(r)
	if err != nil {
		return nil, err
	}
	outcome, err := s.store.Txn(ctx, txn)
	if err != nil {
		return nil, err
	}
	response := &pb.TxnResponse{Header: header(outcome.Revision), Succeeded: outcome.Succeeded}
	for i, op := range txn.Branch(outcome.Succeeded) {
		response.Responses = append(response.Responses, responseOp(op, outcome.Results[i]))
	}
	return response, nil
}

func (s *kvService) Compact(ctx context.Context, r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	head, err := s.store.Compact(ctx, r.Revision)
	if err != nil {
		return nil, err
	}
	return &pb.CompactionResponse{Header: header(head)}, nil
}

func responseOp(op store.Op, result store.Listing) *pb.ResponseOp {
	switch op.(type) {
	case store.Put:
		put := &pb.PutResponse{Header: header(result.Head)}
		if len(result.Records) > 0 {
			put.PrevKv = keyValue(&result.Records[0])
		}
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: put}}
	case store.Delete:
		deleted := &pb.DeleteRangeResponse{Header: header(result.Head), Deleted: result.Count, PrevKvs: keyValues(result.Records)}
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: deleted}}
	}
	return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: rangeResponse(result)}}
}

func rangeResponse(listing store.Listing) *pb.RangeResponse {
	return &pb.RangeResponse{
		Header: header(listing.Head), Kvs: keyValues(listing.Records), Count: listing.Count, More: listing.More,
	}
}

func keyValues(records []backend.Record) []*mvccpb.KeyValue {
	kvs := make([]*mvccpb.KeyValue, len(records))
	for i := range records {
		kvs[i] = keyValue(&records[i])
	}
	return kvs
}

func keyValue(record *backend.Record) *mvccpb.KeyValue {
	if record == nil {
		return nil
	}
	return &mvccpb.KeyValue{
		Key: []byte(record.Key), Value: record.Value,
		CreateRevision: record.CreateRevision, ModRevision: record.Revision, Version: record.Version, Lease: record.Lease,
	}
}
