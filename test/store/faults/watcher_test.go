package faults

import (
	"context"
	"math/rand/v2"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// watcher follows a store as etcd's client does: a new stream starts one past the last that it was told.
type watcher struct {
	transcript
	// home is the process that it stays with. Without one it keeps moving.
	home *node
	// sleepy makes it wait between streams, half the time until compaction has passed it.
	sleepy      bool
	isReference bool
	reached     int64
}

func (w *workload) watch(watcher *watcher) {
	random := w.fork()
	watcher.reached = emptyRevision
	w.watchers.Go(func() {
		for !w.isOver(watcher) && pause(w.watching, 10*time.Millisecond) {
			w.tolerate(w.stream(watcher, random), false)
			if watcher.sleepy && pause(w.using, upTo(random, time.Second)) && random.IntN(2) == 0 {
				for w.floor.Load() <= watcher.reached+1 && pause(w.using, 10*time.Millisecond) {
					continue
				}
			}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.history.Watches = append(w.history.Watches, watcher.transcript)
		if watcher.isReference {
			for _, n := range watcher.Notices {
				w.history.Reference = append(w.history.Reference, n.Events...)
			}
		}
	})
}

func (w *workload) isOver(watcher *watcher) bool {
	final := w.finalRevision.Load()
	return final != 0 && watcher.reached >= final
}

func (w *workload) stream(watcher *watcher, random *rand.Rand) error {
	ctx, cancel := context.WithCancel(w.watching)
	defer cancel()
	n := watcher.home
	if n == nil {
		n = pick(random, w.nodes)
		defer time.AfterFunc(upTo(random, time.Second), cancel).Stop()
	}
	stream, err := n.openWatch(ctx, watcher.Only, watcher.reached+1)
	if err != nil {
		return err
	}
	go func() {
		ask := &pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}}
		for pause(ctx, 100*time.Millisecond) && stream.Send(ask) == nil {
			continue
		}
	}()
	for !w.isOver(watcher) {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		watcher.record(response)
		if watcher.isReference {
			w.referenced.Store(watcher.reached)
		}
		if response.Canceled {
			if response.CompactRevision == 0 {
				w.t.Errorf("a watch was cancelled without a revision to go on from: %v", response)
			}
			break
		}
	}
	return nil
}

func (w *watcher) record(response *pb.WatchResponse) {
	var n notice
	switch {
	case response.CompactRevision != 0:
		n.Compacted, w.reached = response.CompactRevision, response.CompactRevision-1
	case response.Created || response.Canceled:
		return
	case len(response.Events) == 0:
		n.Progress, w.reached = response.Header.Revision, response.Header.Revision
	}
	for _, e := range response.Events {
		n.Events, w.reached = append(n.Events, eventOf(e)), e.Kv.ModRevision
	}
	w.Notices = append(w.Notices, n)
}
