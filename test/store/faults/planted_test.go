package faults

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// soundHistory is written out by hand, so that it also checks the specification.
func soundHistory() history {
	first := object{Key: keyName(0), Value: "first", Created: 2, Modified: 2, Version: 1}
	second := object{Key: keyName(0), Value: "second", Created: 2, Modified: 3, Version: 2}
	other := object{Key: keyName(1), Value: "other", Created: 4, Modified: 4, Version: 1}
	reference := []event{
		{object: first}, {object: second, Prev: first}, {object: other},
		{object: object{Key: keyName(0), Modified: 5}, Prev: second},
	}
	operations := []operation{
		{request: request{Verb: verbCreate, Value: "first"}, answer: answer{Revision: 2, Succeeded: true}},
		{request: request{Verb: verbUpdate, Value: "second", Expect: 2}, Unknown: true},
		{request: request{Verb: verbUpdate, Value: "never stored", Expect: 2}, Unknown: true},
		{request: request{Verb: verbGet}, answer: answer{Revision: 3, Objects: []object{second}}},
		{request: request{Verb: verbCreate, Key: 1, Value: "other"}, answer: answer{Revision: 4, Succeeded: true}},
		{request: request{Verb: verbDelete, Expect: 2}, answer: answer{Revision: 4, Objects: []object{second}}},
		{request: request{Verb: verbDelete, Expect: 3}, answer: answer{Revision: 5, Succeeded: true}},
		{request: request{Verb: verbList, At: 2}, answer: answer{Revision: 5, Objects: []object{first}}},
		{request: request{Verb: verbList}, answer: answer{Revision: 5, Objects: []object{other}}},
	}
	for i := range operations {
		operations[i].Called = time.Duration(i) * time.Second
		operations[i].Returned = operations[i].Called + time.Millisecond
	}
	return history{Operations: operations, Reference: reference, Floors: []int64{4}, Watches: []transcript{
		{Notices: []notice{{Events: slices.Clone(reference[:2])}, {Progress: 3}, {Events: slices.Clone(reference[2:])}}},
		{Only: keyName(1), Notices: []notice{{Compacted: 4}, {Events: []event{reference[2]}}, {Progress: 5}}},
	}}
}

func TestCheckersFindPlantedFlaws(t *testing.T) {
	t.Parallel()
	afterwards := func(h *history, r request, a answer) {
		h.Operations = append(h.Operations, operation{request: r, answer: a, Called: time.Minute, Returned: time.Hour})
	}
	for name, test := range map[string]struct {
		plant func(*history)
		want  []flaw
	}{
		"nothing": {plant: func(*history) {}},
		"a missing key that already exists": {
			func(h *history) { afterwards(h, request{Verb: verbCreate, Key: 2, Value: "x"}, answer{Revision: 5}) },
			[]flaw{falseConflict, notLinearizable},
		},
		"a write acknowledged with another's revision": {
			func(h *history) {
				afterwards(h, request{Verb: verbCreate, Key: 2, Value: "x"}, answer{Revision: 5, Succeeded: true})
			},
			[]flaw{lostWrite, notLinearizable},
		},
		"a write acknowledged and never stored": {
			func(h *history) {
				afterwards(h, request{Verb: verbCreate, Key: 2, Value: "x"}, answer{Revision: 6, Succeeded: true})
			},
			[]flaw{lostWrite},
		},
		"a write that conflicts with itself": {
			func(h *history) { h.Operations[4].Succeeded = false },
			[]flaw{wrongEvent, notLinearizable},
		},
		"a stale read": {
			func(h *history) { afterwards(h, request{Verb: verbGet, Key: 1}, answer{Revision: 3}) },
			[]flaw{notLinearizable},
		},
		"revisions against real time": {
			func(h *history) { h.Operations[4].Called, h.Operations[4].Returned = time.Minute, time.Hour },
			[]flaw{notLinearizable},
		},
		"the present listed for the past": {
			func(h *history) { h.Operations[7].Objects = h.Operations[8].Objects },
			[]flaw{wrongPast},
		},
		"an event left out": {
			func(h *history) { h.Watches[0].Notices[2].Events = h.Reference[3:] },
			[]flaw{missedEvent},
		},
		"the last event left out": {
			func(h *history) { h.Watches[0].Notices[2].Events = h.Reference[2:3] },
			[]flaw{missedEvent},
		},
		"an event left out of the reference": {
			func(h *history) { h.Reference = slices.Delete(h.Reference, 2, 3) },
			[]flaw{missedEvent},
		},
		"an event sent twice": {
			func(h *history) { h.Watches[0].Notices[2].Events = h.Reference[1:] },
			[]flaw{repeatedEvent},
		},
		"a wrong previous value": {
			func(h *history) { h.Watches[0].Notices[0].Events[1].Prev.Value = "x" },
			[]flaw{wrongEvent},
		},
		"progress ahead of an event": {
			func(h *history) { h.Watches[0].Notices[1].Progress = 4 },
			[]flaw{earlyProgress, repeatedEvent},
		},
		"a compaction that nobody asked for": {
			func(h *history) { h.Floors = nil },
			[]flaw{falseCompaction},
		},
	} {
		h := soundHistory()
		test.plant(&h)
		found := check(h).flaws
		if !slices.Equal(slices.Sorted(maps.Keys(found)), slices.Sorted(slices.Values(test.want))) {
			t.Errorf("with %s planted, want %q, but the checkers found %q", name, test.want, found)
		}
	}
}
