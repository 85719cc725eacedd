package controller

import (
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/internal/release"
)

const (
	// remoteWorkers serve other clusters, of which each may take workersPerRemote. So
	// one that has just stopped answering holds up only its own releases until that is noticed.
	remoteWorkers    = 128
	workersPerRemote = 8
	// spareWorkers are never kept, so that a release whose lane has room is always looked at.
	spareWorkers = 4
	// routineWorkers look over the settled releases after a start, and leave the processor to those with work to do.
	routineWorkers = 2
	// routineDelay lets those go first, since a look starts watches that list every object.
	routineDelay = time.Second
)

// laneName is that of a kubeconfig's Secret. The local cluster's lanes have none.
type laneName struct {
	namespace, secret string
	routine           bool
}

var localLane, routineLane = laneName{}, laneName{routine: true}

func (n laneName) isRemote() bool { return n.secret != "" }

// laneOf takes a nil intent for a local one.
func laneOf(intent *release.Intent, routine bool) laneName {
	if intent != nil && intent.Remote != nil {
		return laneName{namespace: intent.Owner.Namespace, secret: intent.Remote.Secret}
	}
	return laneName{routine: routine}
}

// lanes shares the workers among clusters. A release whose lane is full gives its worker back, and is woken in turn.
type lanes struct {
	localWorkers int
	wake         func(reconcile.Request)

	mutex      sync.Mutex
	busy       map[laneName]int
	busyRemote int
	waiting    map[laneName][]reconcile.Request
}

func newLanes(localWorkers int, wake func(reconcile.Request)) *lanes {
	return &lanes{localWorkers: localWorkers, wake: wake, busy: map[laneName]int{}, waiting: map[laneName][]reconcile.Request{}}
}

func (l *lanes) hasRoom(name laneName) bool {
	switch name {
	case localLane:
		return l.busy[name] < l.localWorkers
	case routineLane:
		return l.busy[name] < routineWorkers
	}
	return l.busy[name] < workersPerRemote && l.busyRemote < remoteWorkers
}

func (l *lanes) occupy(name laneName, change int) {
	if l.busy[name] += change; l.busy[name] == 0 {
		delete(l.busy, name)
	}
	if name.isRemote() {
		l.busyRemote += change
	}
}

// enter takes a place in a lane, if there is one.
func (l *lanes) enter(request reconcile.Request, name laneName) (leave func(), entered bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.hasRoom(name) {
		if !slices.Contains(l.waiting[name], request) {
			l.waiting[name] = append(l.waiting[name], request)
		}
		return nil, false
	}
	l.occupy(name, 1)
	return func() {
		for _, next := range l.leave(name) {
			l.wake(next)
		}
	}, true
}

// leave returns the next in line for each local lane and for one other cluster. It looks beyond
// its own lane, since the last release to be woken may have been deleted and so gone to another.
func (l *lanes) leave(name laneName) (next []reconcile.Request) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.occupy(name, -1)
	take := func(name laneName) bool {
		queue := l.waiting[name]
		if len(queue) == 0 || !l.hasRoom(name) {
			return false
		}
		if l.waiting[name] = queue[1:]; len(queue) == 1 {
			delete(l.waiting, name)
		}
		next = append(next, queue[0])
		return true
	}
	take(localLane)
	take(routineLane)
	for other := range l.waiting {
		if other.isRemote() && take(other) {
			break
		}
	}
	return next
}
