package faults

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"pawl.dev/pawl/test/internal/faultproxy"
	"pawl.dev/pawl/test/internal/observer"
)

// write identifies one write of an operation from run to run. Its position
// would not do, since objects of one kind are applied in parallel.
type write struct {
	verb, resource, name string
	// occurrence counts from 1 among the writes that agree in the rest.
	occurrence int
}

func (w write) String() string {
	return fmt.Sprintf("%s_%s_%s_%d", w.verb, w.resource, w.name, w.occurrence)
}

func (w write) sameTarget(other write) bool {
	other.occurrence = w.occurrence
	return w == other
}

// trap sees the requests that a controller makes for one namespace, and springs at one write.
type trap struct {
	namespace string
	note      func(format string, args ...any)

	mutex sync.Mutex
	// armed is set while writes are counted.
	armed  bool
	writes []write
	target write
	// spring is called once, in place of forwarding the target.
	spring func() faultproxy.Fault
	sprung bool
	// afterwards, if set, decides about the requests that follow the target. It may block.
	afterwards func(faultproxy.Request, write) faultproxy.Fault

	inFlight   int
	lastActive time.Time
	// lastRead is when the controller last asked for the declaration.
	lastRead time.Time
}

var tombstonePrefix = regexp.MustCompile(`^pawl-tombstone-\w+-`)

// namespaceOf finds the release that a request is for. The chart's CRDs are named PLURAL.NAMESPACE.test.pawl.dev.
func namespaceOf(request faultproxy.Request) string {
	if parts := strings.Split(request.Name, "."); request.Resource == "customresourcedefinitions" && len(parts) > 1 {
		return parts[1]
	}
	if request.Namespace == observer.Charts.Namespace { // A Chart, an event about one, or a tombstone.
		name, _, _ := strings.Cut(tombstonePrefix.ReplaceAllString(request.Name, ""), ".")
		return name
	}
	return strings.TrimSuffix(request.Namespace, observer.StorageSuffix)
}

func (t *trap) identify(request faultproxy.Request) write {
	resource := strings.ReplaceAll(path.Join(request.Resource, request.Subresource), "/", "-")
	w := write{verb: request.Verb, resource: resource, name: request.Name, occurrence: 1}
	if tombstonePrefix.MatchString(request.Name) {
		w.name = "tombstone"
	} else if request.Namespace == observer.Charts.Namespace {
		w.name = releaseName
	}
	switch request.Resource {
	case "events", "customresourcedefinitions":
		w.name, _, _ = strings.Cut(w.name, ".") // The rest is a digest or the namespace.
	case "secrets":
		w.name = strings.Replace(w.name, "sh.helm.release.v1."+releaseName+".v", "record", 1)
	}
	for _, earlier := range t.writes {
		if earlier.sameTarget(w) {
			w.occurrence++
		}
	}
	return w
}

func (t *trap) intercept(request faultproxy.Request) faultproxy.Fault {
	t.mutex.Lock()
	var w write
	if t.armed && request.IsWrite() {
		w = t.identify(request)
		t.writes = append(t.writes, w)
	}
	springs, afterwards := t.spring != nil && w == t.target, t.afterwards
	if !t.sprung {
		afterwards = nil
	}
	t.sprung, t.lastActive = t.sprung || springs, time.Now()
	if request.Verb == "get" && slices.Contains([]string{"releases", "helmcharts", "charts", "helmreleases"}, request.Resource) {
		t.lastRead = t.lastActive
	}
	t.mutex.Unlock()

	switch {
	case springs:
		t.note("the fault strikes %s", w)
		return t.spring()
	case afterwards != nil:
		return afterwards(request, w)
	}
	return t.forward()
}

// forward lets a request pass, and calls each of then once the API server has answered.
func (t *trap) forward(then ...func()) faultproxy.Fault {
	landed := t.track()
	return faultproxy.After(func() {
		landed()
		for _, do := range then {
			do()
		}
	})
}

func (t *trap) track() (landed func()) {
	t.update(func() { t.inFlight++ })
	return func() { t.update(func() { t.inFlight, t.lastActive = t.inFlight-1, time.Now() }) }
}

func (t *trap) update(change func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change()
}

func (t *trap) hasSprung() (sprung bool) {
	t.update(func() { sprung = t.sprung })
	return sprung
}

func (t *trap) hasReadSince(moment time.Time) (read bool) {
	t.update(func() { read = t.lastRead.After(moment) })
	return read
}

// idle reports whether the controller seems to have finished with the namespace. A retry after a 429 takes a second.
func (t *trap) idle() (idle bool) {
	t.update(func() { idle = t.inFlight == 0 && time.Since(t.lastActive) > 1200*time.Millisecond })
	return idle
}

// disarm returns the writes that were made. No fault strikes after it.
func (t *trap) disarm() (writes []write) {
	t.update(func() { t.armed, writes = false, slices.Clone(t.writes) })
	return writes
}
