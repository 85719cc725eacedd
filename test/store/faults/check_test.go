package faults

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
)

// flaw is a way to break the store's promise.
type flaw string

const (
	falseConflict   flaw = "false conflicts"
	lostWrite       flaw = "lost writes"
	missedEvent     flaw = "missed events"
	repeatedEvent   flaw = "repeated events"
	wrongEvent      flaw = "wrong events"
	earlyProgress   flaw = "early progress notifications"
	falseCompaction flaw = "false reports of compaction"
	wrongPast       flaw = "wrong lists of the past"
	notLinearizable flaw = "histories not shown linearizable"
)

// verdict is what the checkers found in a history.
type verdict struct {
	flaws map[flaw][]string
	// The counts show how much the history put to the test.
	acknowledged, refused, reads, unknown, unknownLanded int
	events, progress, compacted                          int
}

func (v *verdict) found(f flaw, format string, arguments ...any) {
	v.flaws[f] = append(v.flaws[f], fmt.Sprintf(format, arguments...))
}

func (v *verdict) report(t *testing.T) {
	t.Helper()
	t.Logf("%d writes acknowledged, %d refused, %d unanswered (%d of them stored), %d reads; "+
		"watches got %d events, %d progress notifications and %d compactions",
		v.acknowledged, v.refused, v.unknown, v.unknownLanded, v.reads, v.events, v.progress, v.compacted)
	t.Logf("%d %s, %d %s, %d %s, %d %s", len(v.flaws[falseConflict]), falseConflict, len(v.flaws[lostWrite]), lostWrite,
		len(v.flaws[missedEvent]), missedEvent, len(v.flaws[repeatedEvent]), repeatedEvent)
	for f, cases := range v.flaws {
		t.Errorf("%d %s; the first: %s", len(cases), f, cases[0])
	}
}

type checker struct {
	history
	verdict
	// worlds holds the store at each revision, according to the reference.
	worlds map[int64]world
}

func check(h history) *verdict {
	c := &checker{history: h, verdict: verdict{flaws: map[flaw][]string{}}}
	if !c.replayReference() {
		return &c.verdict
	}
	c.checkAnswers()
	c.checkOrder(c.resolveUnknown())
	for _, watch := range h.Watches {
		c.checkWatch(watch)
	}
	return &c.verdict
}

// requestFor returns the request that causes an event.
func requestFor(e event) request {
	r := request{Verb: verbUpdate, Value: e.Value, Expect: e.Prev.Modified}
	for key := range keyCount {
		if keyName(key) == e.Key {
			r.Key = key
		}
	}
	switch e.Version {
	case 0:
		r.Verb = verbDelete
	case 1:
		r.Verb = verbCreate
	}
	return r
}

// replayReference reports whether the reference is sound, without which nothing else can be judged.
func (c *checker) replayReference() bool {
	w := world{revision: emptyRevision}
	c.worlds = map[int64]world{w.revision: w}
	for _, e := range c.Reference {
		_, next, want := w.apply(requestFor(e))
		switch {
		case e.Modified > w.revision+1:
			c.found(missedEvent, "the reference goes from revision %d to %d", w.revision, e.Modified)
		case e.Modified <= w.revision:
			c.found(repeatedEvent, "the reference goes from revision %d to %d", w.revision, e.Modified)
		case e != want:
			c.found(wrongEvent, "the reference has %+v after %+v", e, w.objects[requestFor(e).Key])
		default:
			w, c.worlds[next.revision] = next, next
			continue
		}
		return false
	}
	return true
}

func (c *checker) eventAt(revision int64) (event, bool) {
	at := revision - emptyRevision - 1
	if at < 0 || at >= int64(len(c.Reference)) {
		return event{}, false
	}
	return c.Reference[at], true
}

// checkAnswers names the two failures that users meet. checkOrder would find them too, but not count them.
func (c *checker) checkAnswers() {
	for _, op := range c.Operations {
		switch {
		case op.Unknown:
			c.unknown++
		case op.Succeeded:
			c.acknowledged++
			if e, exists := c.eventAt(op.Revision); !exists || requestFor(e) != op.request {
				c.found(lostWrite, "%+v was acknowledged, but that revision is %+v", op, e)
			}
		case op.writes():
			c.refused++
			if c.worlds[op.Revision].objects[op.Key].Modified == op.Expect {
				c.found(falseConflict, "%+v was refused, but its compare was true", op)
			}
		default:
			c.reads++
			if want := c.worlds[op.At].list(); op.At != 0 && !slices.Equal(op.Objects, want) {
				c.found(wrongPast, "%+v should have found %+v", op, want)
			}
		}
	}
}

// resolveUnknown gives each unanswered write the revision that the reference has
// for it, or drops it, which spares the search from trying both.
func (c *checker) resolveUnknown() (resolved []operation) {
	unclaimed := map[request]int64{}
	for _, e := range c.Reference {
		unclaimed[requestFor(e)] = e.Modified
	}
	for _, op := range c.Operations {
		if op.Succeeded {
			delete(unclaimed, op.request)
		}
	}
	// Equal deletions cannot be told apart, and the first one called fits wherever a later one does.
	byCall := func(a, b operation) int { return cmp.Compare(a.Called, b.Called) }
	for _, op := range slices.SortedFunc(slices.Values(c.Operations), byCall) {
		if op.Unknown {
			revision, landed := unclaimed[op.request]
			if !landed {
				continue
			}
			delete(unclaimed, op.request)
			op.answer, op.Returned = answer{Revision: revision, Succeeded: true}, math.MaxInt64
			c.unknownLanded++
		}
		resolved = append(resolved, op)
	}
	for _, revision := range unclaimed {
		c.found(wrongEvent, "no write accounts for revision %d; it was refused or never sent", revision)
	}
	return resolved
}

// checkOrder searches for one order of the operations that suits both real time and the specification.
func (c *checker) checkOrder(operations []operation) {
	// Every answer names its revision, so a write cannot go before those that name the one it replaces.
	// Saying so changes no result, and keeps the search from wandering.
	observers := map[int64]int{}
	var timed []porcupine.Operation
	for i := range operations {
		op := &operations[i]
		if !op.Succeeded {
			observers[op.Revision]++
		}
		timed = append(timed, porcupine.Operation{Input: op, Call: int64(op.Called), Return: int64(op.Returned)})
	}
	type position struct {
		world
		observed int
	}
	model := porcupine.Model{
		Init: func() any { return position{world: world{revision: emptyRevision}} },
		Step: func(state, input, _ any) (bool, any) {
			at, op := state.(position), input.(*operation)
			want, next, _ := at.apply(op.request)
			if op.Revision != want.Revision || op.Succeeded != want.Succeeded ||
				(op.At == 0 && !slices.Equal(op.Objects, want.Objects)) {
				return false, nil
			}
			if op.Succeeded {
				return at.observed == observers[at.revision], position{world: next}
			}
			return true, position{world: next, observed: at.observed + 1}
		},
	}
	if result := porcupine.CheckOperationsTimeout(model, timed, patience); result != porcupine.Ok {
		c.found(notLinearizable, "Porcupine says %s of %d operations%s", result, len(timed), firstStale(operations))
	}
}

// firstStale explains the likeliest failure: an answer older than one that was given before its call.
func firstStale(operations []operation) string {
	for _, late := range operations {
		for _, early := range operations {
			if early.Returned < late.Called && early.Revision > late.Revision {
				return fmt.Sprintf("; %+v came after %+v", late, early)
			}
		}
	}
	return ""
}

func (c *checker) checkWatch(watch transcript) {
	reached := int64(emptyRevision)
	// skipTo is for when the watcher has been led to believe that nothing happened up to a revision.
	skipTo := func(revision int64, f flaw) {
		for ; reached < revision; reached++ {
			if e, exists := c.eventAt(reached + 1); !exists || watch.Only == "" || watch.Only == e.Key {
				c.found(f, "a watch of %q passed over revision %d on its way to %d", watch.Only, reached+1, revision)
			}
		}
	}
	for _, n := range watch.Notices {
		switch {
		case n.Compacted != 0:
			c.compacted++
			if n.Compacted <= reached+1 || !slices.Contains(c.Floors, n.Compacted) {
				c.found(falseCompaction, "a watch that had reached %d was told of a floor at %d", reached, n.Compacted)
			}
			reached = n.Compacted - 1
		case n.Progress != 0:
			c.progress++
			if n.Progress < reached {
				c.found(repeatedEvent, "a watch that had reached %d was sent back to %d", reached, n.Progress)
			}
			skipTo(n.Progress, earlyProgress)
		}
		for _, e := range n.Events {
			c.events++
			if e.Modified <= reached {
				c.found(repeatedEvent, "a watch that had reached %d got %+v", reached, e)
				continue
			}
			skipTo(e.Modified-1, missedEvent)
			reached = e.Modified
			want, _ := c.eventAt(e.Modified)
			if e.Prev == (object{}) && slices.Contains(c.Floors, e.Modified) {
				want.Prev = object{} // As in etcd, the state before the floor is withheld.
			}
			if e != want || (watch.Only != "" && watch.Only != e.Key) {
				c.found(wrongEvent, "a watch of %q got %+v for %+v", watch.Only, e, want)
			}
		}
	}
	skipTo(emptyRevision+int64(len(c.Reference)), missedEvent)
}
