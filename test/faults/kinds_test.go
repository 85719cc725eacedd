package faults

import (
	"net/http"
	"sync"
	"time"

	"pawl.dev/pawl/test/internal/faultproxy"
)

// kind is one thing that can go wrong at a write.
type kind struct {
	name string
	// everywhere kinds are tried at each write that suits them. Each write also gets one of the others.
	everywhere bool
	// suits is nil for a kind that can strike any write.
	suits func(write) bool
	// crashes is set if the controller is killed, which takes a batch of its own.
	crashes bool
	// set prepares a trial's trap, and returns what to do once it has sprung.
	set func(*trial) (then func())
}

var kinds = []kind{
	{name: "crash-before", everywhere: true, crashes: true, set: crash(false, nil)},
	{name: "crash-after", everywhere: true, crashes: true, set: crash(true, nil)},
	{name: "lost-reply", everywhere: true, set: answer(faultproxy.LoseReply())},
	{name: "pause", everywhere: true, set: pause((*trial).changeLater)},
	{name: "posthumous", everywhere: true, suits: mayLeak, set: posthumous((*trial).changeLater)},
	{name: "posthumous-delete", everywhere: true, suits: mayLeak, set: posthumous((*trial).deleteLater)},

	{name: "409", set: answer(faultproxy.Status(http.StatusConflict))},
	{name: "429", set: answer(faultproxy.Status(http.StatusTooManyRequests))},
	{name: "500", set: answer(faultproxy.Status(http.StatusInternalServerError))},
	{name: "false-exists", suits: mayCreate, set: answer(faultproxy.FalseAlreadyExists())},
	{name: "late", set: late},
	{name: "held-watches", set: holdWatches},
	{name: "pause-delete", set: pause((*trial).deleteLater)},
	{name: "crash-edit", crashes: true, set: crash(true, (*trial).editWhileDown)},
	{name: "crash-delete", crashes: true, set: crash(true, (*trial).remove)},
}

func mayCreate(w write) bool { return w.verb == "create" || w.verb == "apply" }

// mayLeak picks out the applies whose objects a later change or a deletion removes, and that nothing holds.
func mayLeak(w write) bool {
	return w.verb == "apply" && (w.resource == "configmaps" || w.resource == "secrets")
}

func answer(fault faultproxy.Fault) func(*trial) func() {
	return func(t *trial) func() {
		t.trap.spring = func() faultproxy.Fault { return fault }
		return t.wantOutcome
	}
}

// crash stops the release dead at the write, until all of the batch has got
// that far and the process is killed. meanwhile, if set, acts while nothing runs.
func crash(delivered bool, meanwhile func(*trial)) func(*trial) func() {
	return func(t *trial) func() {
		killed := t.batch.killed
		never := func(faultproxy.Request, write) faultproxy.Fault {
			<-killed
			return faultproxy.Drop()
		}
		t.trap.afterwards = never
		t.trap.spring = func() faultproxy.Fault {
			if delivered {
				return t.trap.forward(func() { <-killed })
			}
			return never(faultproxy.Request{}, write{})
		}
		return func() {
			if meanwhile != nil {
				t.await("the write to land", t.trap.idle)
				meanwhile(t)
			}
			t.arrive()
			<-t.batch.restarted
			t.Note("the controller has been killed and restarted")
			if meanwhile == nil {
				t.wantOutcome()
			}
		}
	}
}

// pause keeps the write in flight and its replica from doing anything more for
// the release, while another replica finishes the work and a later change.
func pause(later func(*trial)) func(*trial) func() {
	return func(t *trial) func() {
		resumed, landed := make(chan struct{}), make(chan struct{})
		resume := sync.OnceFunc(func() { close(resumed) })
		t.T.Cleanup(resume)
		t.trap.spring = func() faultproxy.Fault {
			<-resumed
			return t.trap.forward(func() { close(landed) })
		}
		// A stopped process reads nothing before its write has gone out, even if that write times out meanwhile.
		t.trap.afterwards = func(request faultproxy.Request, _ write) faultproxy.Fault {
			if <-resumed; !request.IsWrite() {
				<-landed
			}
			return t.trap.forward()
		}
		return func() {
			t.callSecondReplica()
			t.wantOutcome()
			later(t)
			t.awaitConcluded()
			t.Note("the first replica's write goes on")
			resume()
			<-landed
		}
	}
}

// posthumous is pause for a replica that never goes on, so that another must undo its write.
func posthumous(later func(*trial)) func(*trial) func() {
	return func(t *trial) func() {
		then, ended := pause(later)(t), t.T.Context().Done()
		t.trap.afterwards = func(faultproxy.Request, write) faultproxy.Fault {
			<-ended
			return faultproxy.Drop()
		}
		return then
	}
}

// late fails the write and delivers it after a later change, when its sender has long given up on it.
func late(t *trial) func() {
	due, landed := make(chan struct{}), make(chan struct{})
	t.trap.spring = func() faultproxy.Fault { return faultproxy.LateThen(due, func() { close(landed) }) }
	return func() {
		t.wantOutcome()
		t.changeLater()
		t.awaitConcluded()
		t.Note("the late write is due")
		close(due)
		<-landed
	}
}

// holdWatches lets the write pass, and keeps it and all that follows from the controller's caches for a while.
func holdWatches(t *trial) func() {
	t.trap.spring = func() faultproxy.Fault {
		time.AfterFunc(3*time.Second, t.batch.proxy.HoldWatches())
		return t.trap.forward()
	}
	return t.wantOutcome
}
