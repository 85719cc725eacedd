package etcdapi

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
)

// maxTxnOps is etcd's limit on compares, and on the operations of each branch.
const maxTxnOps = 128

func keyRange(key, end []byte) backend.KeyRange {
	switch string(end) {
	case "":
		return backend.SingleKey(string(key))
	case "\x00":
		return backend.KeyRange{Start: string(key)}
	}
	return backend.KeyRange{Start: string(key), End: string(end)}
}

func queryOf(r *pb.RangeRequest) (store.Query, error) {
	switch {
	case len(r.GetKey()) == 0:
		return store.Query{}, rpctypes.ErrGRPCEmptyKey
	case r.SortTarget != pb.RangeRequest_KEY || (r.SortOrder != pb.RangeRequest_NONE && r.SortOrder != pb.RangeRequest_ASCEND):
		return store.Query{}, unimplemented("any order but ascending by key")
	case r.MinModRevision != 0 || r.MaxModRevision != 0 || r.MinCreateRevision != 0 || r.MaxCreateRevision != 0:
		return store.Query{}, unimplemented("filters by revision")
	}
	return store.Query{
		Keys: keyRange(r.Key, r.RangeEnd), Revision: r.Revision, Limit: r.Limit,
		CountOnly: r.CountOnly, KeysOnly: r.KeysOnly, Serializable: r.Serializable,
	}, nil
}

func txnOf(r *pb.TxnRequest) (txn store.Txn, err error) {
	if max(len(r.Compare), len(r.Success), len(r.Failure)) > maxTxnOps {
		return txn, rpctypes.ErrGRPCTooManyOps
	}
	txn.If = make([]store.Condition, len(r.Compare))
	for i, compare := range r.Compare {
		if txn.If[i], err = conditionOf(compare); err != nil {
			return txn, err
		}
	}
	if txn.Then, err = branchOf(r.Success); err == nil {
		txn.Else, err = branchOf(r.Failure)
	}
	return txn, err
}

var relations = map[pb.Compare_CompareResult]store.Relation{
	pb.Compare_EQUAL: store.Equal, pb.Compare_NOT_EQUAL: store.NotEqual,
	pb.Compare_LESS: store.Less, pb.Compare_GREATER: store.Greater,
}

func conditionOf(c *pb.Compare) (store.Condition, error) {
	condition := store.Condition{Key: string(c.GetKey())}
	switch {
	case condition.Key == "":
		return condition, rpctypes.ErrGRPCEmptyKey
	case len(c.RangeEnd) > 0:
		return condition, unimplemented("compares of a range")
	}
	switch c.Target {
	case pb.Compare_MOD:
		condition.Field, condition.Value = store.ModRevision, c.GetModRevision()
	case pb.Compare_CREATE:
		condition.Field, condition.Value = store.CreateRevision, c.GetCreateRevision()
	case pb.Compare_VERSION:
		condition.Field, condition.Value = store.Version, c.GetVersion()
	case pb.Compare_LEASE:
		condition.Field, condition.Value = store.Lease, c.GetLease()
	default:
		return condition, unimplemented("compares of " + c.Target.String())
	}
	var known bool
	if condition.Relation, known = relations[c.Result]; !known {
		return condition, unimplemented("the relation " + c.Result.String())
	}
	return condition, nil
}

func branchOf(requests []*pb.RequestOp) (ops []store.Op, err error) {
	ops = make([]store.Op, len(requests))
	for i, request := range requests {
		if ops[i], err = opOf(request); err != nil {
			return nil, err
		}
		overlaps := func(earlier store.Op) bool { return overwrites(earlier, ops[i]) || overwrites(ops[i], earlier) }
		if slices.ContainsFunc(ops[:i], overlaps) {
			return nil, rpctypes.ErrGRPCDuplicateKey
		}
	}
	return ops, nil
}

// overwrites reports whether a is a put of a key that b also changes.
func overwrites(a, b store.Op) bool {
	put, isPut := a.(store.Put)
	switch b := b.(type) {
	case store.Put:
		return isPut && b.Key == put.Key
	case store.Delete:
		return isPut && b.Keys.Contains(put.Key)
	}
	return false
}

func opOf(request *pb.RequestOp) (store.Op, error) {
	switch op := request.GetRequest().(type) {
	case *pb.RequestOp_RequestRange:
		if op.RequestRange.GetRevision() > 0 {
			return nil, unimplemented("reads of a past revision in a transaction")
		}
		return queryOf(op.RequestRange)
	case *pb.RequestOp_RequestPut:
		put := op.RequestPut
		if len(put.GetKey()) == 0 {
			return nil, rpctypes.ErrGRPCEmptyKey
		}
		if put.IgnoreValue || put.IgnoreLease {
			return nil, unimplemented("puts that keep the value or the lease")
		}
		return store.Put{Key: string(put.Key), Value: put.Value, Lease: put.Lease, WithPrev: put.PrevKv}, nil
	case *pb.RequestOp_RequestDeleteRange:
		del := op.RequestDeleteRange
		if len(del.GetKey()) == 0 {
			return nil, rpctypes.ErrGRPCEmptyKey
		}
		return store.Delete{Keys: keyRange(del.Key, del.RangeEnd), WithPrev: del.PrevKv}, nil
	}
	return nil, unimplemented("nested or empty operations in a transaction")
}
