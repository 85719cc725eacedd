package etcdapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"pawl.dev/pawl/internal/store"
)

const (
	// noWatch addresses the whole stream, or refuses a watch that got no ID.
	noWatch = -1
	// databaseRetry paces a stream while the database is failing. After patience of that it ends, and
	// the client resumes its watches through any endpoint, of which another may still have the database.
	databaseRetry = 200 * time.Millisecond
	patience      = 3 * time.Second
)

type watchService struct {
	pb.UnimplementedWatchServer
	service
}

type watch struct {
	*store.Watcher
	request *pb.WatchCreateRequest
	// quiet is set if no event has been sent in this progress interval.
	quiet bool
}

// watchStream is run by one goroutine, which is what orders progress behind events.
type watchStream struct {
	service
	stream  pb.Watch_WatchServer
	wake    chan struct{}
	watches map[int64]*watch
	nextID  int64
	// readErr is that of the last delivery, and failingSince when it or the store began to fail.
	readErr      error
	failingSince time.Time
}

func (s *watchService) Watch(stream pb.Watch_WatchServer) error {
	ws := &watchStream{service: s.service, stream: stream, wake: make(chan struct{}, 1), watches: map[int64]*watch{}}
	defer func() {
		for _, w := range ws.watches {
			w.Close()
		}
	}()
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	requests := make(chan *pb.WatchRequest)
	go receive(ctx, stream, requests, cancel)
	progress := time.NewTicker(s.options.ProgressInterval)
	defer progress.Stop()
	checkup := time.NewTicker(patience / 3)
	defer checkup.Stop()
	for {
		var err error
		select {
		case <-ws.wake:
			_, err = ws.deliver(ctx, s.store.Revision())
		case request := <-requests:
			err = ws.handle(ctx, request)
		case <-progress.C:
			err = ws.reportQuietWatches(ctx)
		case <-checkup.C:
			err = ws.endure(cmp.Or(s.store.Health(), ws.readErr))
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-s.stopping:
			err = store.ErrClosed
		}
		if err != nil {
			return err
		}
	}
}

// endure returns a failure once it has lasted too long.
func (s *watchStream) endure(failure error) error {
	switch {
	case failure == nil:
		s.failingSince = time.Time{}
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
	case time.Since(s.failingSince) > patience:
		return failure
	}
	return nil
}

func receive(ctx context.Context, stream pb.Watch_WatchServer, requests chan<- *pb.WatchRequest, fail context.CancelCauseFunc) {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return // The client has no more to say, and still listens.
		}
		if err != nil {
			fail(err)
			return
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return
		}
	}
}

func (s *watchStream) handle(ctx context.Context, request *pb.WatchRequest) error {
	switch r := request.RequestUnion.(type) {
	case *pb.WatchRequest_CreateRequest:
		return s.create(ctx, r.CreateRequest)
	case *pb.WatchRequest_CancelRequest:
		if id := r.CancelRequest.GetWatchId(); s.watches[id] != nil {
			return s.cancel(id, 0)
		}
	case *pb.WatchRequest_ProgressRequest:
		return s.reportStream(ctx)
	}
	return nil
}

func (s *watchStream) create(ctx context.Context, r *pb.WatchCreateRequest) error {
	refuse := func(reason string) error {
		return s.stream.Send(&pb.WatchResponse{
			Header: header(s.store.Revision()), WatchId: noWatch, Created: true, Canceled: true, CancelReason: reason,
		})
	}
	keys, id := keyRange(r.Key, r.RangeEnd), r.WatchId
	switch {
	case r.StartRevision < 0:
		return refuse(rpctypes.ErrCompacted.Error())
	case keys.End != "" && keys.End <= keys.Start:
		return refuse("the range of keys is empty")
	case id < 0 || (id > 0 && s.watches[id] != nil):
		return refuse("the watch ID is negative, or already in use on this stream")
	case id == 0:
		for s.watches[s.nextID] != nil {
			s.nextID++
		}
		id, s.nextID = s.nextID, s.nextID+1
	}
	// "From now" and "compacted" must mean the same through every process.
	for err := s.store.Sync(ctx); err != nil; err = s.store.Sync(ctx) {
		if err := s.endure(err); err != nil {
			return err
		}
		select {
		case <-time.After(databaseRetry):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.stopping:
			return store.ErrClosed
		}
	}
	head := s.store.Revision()
	start := cmp.Or(r.StartRevision, head+1)
	if err := s.stream.Send(&pb.WatchResponse{Header: header(head), WatchId: id, Created: true}); err != nil {
		return err
	}
	watcher, err := s.store.Watch(store.WatchRequest{Keys: keys, Start: start, WithPrev: r.PrevKv}, s.wake)
	if compacted, ok := errors.AsType[*store.CompactedError](err); ok {
		return s.cancel(id, compacted.Floor)
	}
	if err == nil {
		s.watches[id] = &watch{Watcher: watcher, request: r, quiet: true}
		s.comeBack()
	}
	return err
}

// cancel ends a watch. A floor says that it fell behind compaction.
func (s *watchStream) cancel(id, floor int64) error {
	if w := s.watches[id]; w != nil {
		w.Close()
		delete(s.watches, id)
	}
	return s.stream.Send(&pb.WatchResponse{
		Header: header(s.store.Revision()), WatchId: id, Canceled: true, CompactRevision: floor,
	})
}

func (s *watchStream) comeBack() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// deliver sends each watch one more page of events, up to head, and reports whether all have reached it.
func (s *watchStream) deliver(ctx context.Context, head int64) (reached bool, err error) {
	reached, s.readErr = true, nil
	for id, w := range s.watches {
		events, err := w.Read(ctx, head)
		if compacted, ok := errors.AsType[*store.CompactedError](err); ok {
			if err := s.cancel(id, compacted.Floor); err != nil {
				return false, err
			}
			continue
		}
		if err != nil {
			time.AfterFunc(databaseRetry, s.comeBack)
			reached, s.readErr = false, err
			continue
		}
		if wanted := w.filter(events); len(wanted) > 0 {
			w.quiet = false
			if err := s.stream.Send(&pb.WatchResponse{Header: header(head), WatchId: id, Events: wanted}); err != nil {
				return false, err
			}
		}
		if w.Position() < head {
			s.comeBack()
			reached = false
		}
	}
	return reached, nil
}

func (w *watch) filter(events []store.Event) []*mvccpb.Event {
	wanted := make([]*mvccpb.Event, 0, len(events))
	for i := range events {
		kind, filter := mvccpb.PUT, pb.WatchCreateRequest_NOPUT
		if events[i].Deleted() {
			kind, filter = mvccpb.DELETE, pb.WatchCreateRequest_NODELETE
		}
		if !slices.Contains(w.request.Filters, filter) {
			wanted = append(wanted, &mvccpb.Event{Type: kind, Kv: keyValue(&events[i].Record), PrevKv: keyValue(events[i].Prev)})
		}
	}
	return wanted
}

// canReport is false while a watch has events to come up to head, or starts
// beyond it: a client resumes from the last revision that it was told.
func (w *watch) canReport(head int64) bool {
	return w.Position() >= head && w.request.StartRevision <= head+1
}

// reportStream answers a request for progress, or withholds the answer as etcd does. Clients ask again.
func (s *watchStream) reportStream(ctx context.Context) error {
	// Without the database, the revision that this process knows is still a true answer.
	_ = s.store.Sync(ctx)
	head := s.store.Revision()
	if reached, err := s.deliver(ctx, head); !reached {
		return err
	}
	for _, w := range s.watches {
		if !w.canReport(head) {
			return nil
		}
	}
	return s.stream.Send(&pb.WatchResponse{Header: header(head), WatchId: noWatch})
}

func (s *watchStream) reportQuietWatches(ctx context.Context) error {
	head := s.store.Revision()
	if _, err := s.deliver(ctx, head); err != nil {
		return err
	}
	for id, w := range s.watches {
		if w.request.ProgressNotify && w.quiet && w.canReport(head) {
			if err := s.stream.Send(&pb.WatchResponse{Header: header(head), WatchId: id}); err != nil {
				return err
			}
		}
		w.quiet = true
	}
	return nil
}
