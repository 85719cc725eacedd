package faults

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

const (
	keyPrefix = "/registry/things/"
	keyCount  = 16
	// emptyRevision is the revision of a new store.
	emptyRevision = 1
)

func keyName(key int) string { return fmt.Sprintf("%s%02d", keyPrefix, key) }

// object is one state of a key. The zero value is a missing key.
type object struct {
	Key, Value                 string
	Created, Modified, Version int64
}

func objectOf(kv *mvccpb.KeyValue) object {
	return object{
		Key: string(kv.GetKey()), Value: string(kv.GetValue()),
		Created: kv.GetCreateRevision(), Modified: kv.GetModRevision(), Version: kv.GetVersion(),
	}
}

func objectsOf(kvs []*mvccpb.KeyValue) (objects []object) {
	for _, kv := range kvs {
		objects = append(objects, objectOf(kv))
	}
	return objects
}

// event is what a watch is told of a change. A deletion has version 0.
type event struct {
	object
	Prev object
}

func eventOf(e *mvccpb.Event) event { return event{object: objectOf(e.Kv), Prev: objectOf(e.PrevKv)} }

type verb string

const (
	verbGet    verb = "get"
	verbList   verb = "list"
	verbCreate verb = "create"
	verbUpdate verb = "update"
	verbDelete verb = "delete"
)

// request has one of the API server's shapes.
type request struct {
	Verb verb
	Key  int
	// Value is unique, so that an event names the request that caused it.
	Value string
	// Expect is the revision that a write compares with.
	Expect int64
	// At makes a list read a past revision.
	At int64
}

func (r request) writes() bool { return r.Verb != verbGet && r.Verb != verbList }

type answer struct {
	Revision  int64
	Succeeded bool
	// Objects is what a read found, or a refused update or deletion.
	Objects []object
}

// operation is a request as its client experienced it.
type operation struct {
	request
	answer
	// Unknown marks a write that got an error, and so may have happened at any time since.
	Unknown          bool
	Called, Returned time.Duration
}

// notice is one response to a watch. One of its fields is set.
type notice struct {
	Events              []event
	Progress, Compacted int64
}

// transcript is all that one watcher was told, over however many streams.
// It starts on the empty store, and after a compaction goes on from the floor.
type transcript struct {
	// Only is the key that it watched, or empty for all.
	Only    string
	Notices []notice
}

// history is all that the clients saw of one store.
type history struct {
	Operations []operation
	// Reference is every event, from a watcher that compaction was never allowed to overtake.
	Reference []event
	Watches   []transcript
	// Floors are the revisions that compaction was asked for.
	Floors []int64
}

// world is the specification: what a store holds, and what each request does to that.
type world struct {
	revision int64
	objects  [keyCount]object
}

func (w world) list() []object {
	return slices.DeleteFunc(w.objects[:], func(o object) bool { return o == object{} })
}

func (w world) get(key int) []object {
	if w.objects[key] == (object{}) {
		return nil
	}
	return []object{w.objects[key]}
}

// apply returns the answer to r, the world after it, and its event if it changed anything.
func (w world) apply(r request) (answer, world, event) {
	prev := w.objects[r.Key]
	switch {
	case r.Verb == verbList:
		return answer{Revision: w.revision, Objects: w.list()}, w, event{}
	case r.Verb == verbCreate && prev.Modified != 0:
		return answer{Revision: w.revision}, w, event{}
	case r.Verb == verbGet || prev.Modified != r.Expect:
		return answer{Revision: w.revision, Objects: w.get(r.Key)}, w, event{}
	}
	w.revision++
	next := object{Key: keyName(r.Key), Modified: w.revision}
	w.objects[r.Key] = object{}
	if r.Verb != verbDelete {
		next.Value, next.Created, next.Version = r.Value, prev.Created, prev.Version+1
		if prev.Version == 0 {
			next.Created = w.revision
		}
		w.objects[r.Key] = next
	}
	return answer{Revision: w.revision, Succeeded: true}, w, event{object: next, Prev: prev}
}
