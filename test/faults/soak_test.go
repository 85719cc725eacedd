package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/observer"
)

const (
	defaultOperations = 400
	soakReleases      = 24
	// soakSets of the releases are declared through a ReleaseSet.
	soakSets     = 2
	renameWindow = 2 * time.Second
	// stepsPerRound is how many things a user does between two judgements. More could hide a leak behind its repair.
	stepsPerRound = 8
)

// soak is three replicas, several users and a source of trouble. The seed fixes
// what each user and the trouble do, though not how they interleave.
type soak struct {
	*stage
	fleet      *fleet
	target     int
	operations atomic.Int64
	// calm is taken by a user's write, so that it neither fails nor goes unobserved in a restart of the API server.
	calm sync.RWMutex

	mutex    sync.Mutex
	subjects []*observer.Subject
	slips    map[string]int
}

// TestSoak edits, deletes and re-creates releases at random, and makes slips,
// while replicas without leader election are killed and stopped.
func TestSoak(t *testing.T) {
	s := &soak{stage: newStage(t, ownAPI), slips: map[string]int{}}
	s.target = numberFrom(t, "PAWL_SOAK_OPERATIONS", defaultOperations)
	shard := fmt.Sprint("soak", batches.Add(1))
	namespaces := make([]string, soakReleases)
	for i := range namespaces {
		namespaces[i] = fmt.Sprint(shard, "-", i)
	}
	e := controllersEnv(t, shard)
	e.Binary = os.Getenv("PAWL_SOAK_BINARY")
	s.fleet = startFleet(e, "--trusted-namespaces="+strings.Join(namespaces, ","), "--rename-window="+renameWindow.String())
	began := time.Now()
	defer everyMinute(func() { s.reportProgress(t, time.Since(began)) })()

	// The first user to finish or fail ends the trouble, and the others' rounds.
	troubled, enough := context.WithCancel(t.Context())
	var users sync.WaitGroup
	defer users.Wait()
	defer enough()
	for i, namespace := range namespaces {
		users.Go(func() {
			defer enough()
			throughSet := i >= soakReleases-soakSets
			t.Run(namespace, func(t *testing.T) { s.use(troubled, s.newUser(t, namespace, shard, i), throughSet) })
		})
	}
	counts := s.makeTrouble(troubled, rand.New(rand.NewPCG(uint64(s.seed), soakReleases)))
	users.Wait()
	t.Logf("%d operations on %d releases in %s, with %d kills, %d stops and %d restarts of the API server",
		s.operations.Load(), soakReleases, time.Since(began).Round(time.Second), counts.kills, counts.stops, counts.restarts)
	var claims observer.Tally
	for _, subject := range s.subjects {
		one := subject.Tally()
		claims.Kept, claims.TakenUp, claims.Deleted = claims.Kept+one.Kept, claims.TakenUp+one.TakenUp, claims.Deleted+one.Deleted
	}
	t.Logf("slips: %v; bound claims: %+v", s.slips, claims)
	if !t.Failed() && s.target >= defaultOperations && min(claims.Kept, claims.TakenUp, claims.Deleted) == 0 {
		t.Error("claims were not kept, taken up and deleted, which proves too little")
	}
}

// reportProgress also shows what is wrong with a release that stands still, well before that fails the test.
func (s *soak) reportProgress(t *testing.T, elapsed time.Duration) {
	t.Logf("%d of %d operations after %s", s.operations.Load(), s.target, elapsed.Round(time.Second))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, subject := range s.subjects {
		if silence := subject.Silence(); silence > patience/4 {
			if err := subject.Judge(); err != nil {
				t.Logf("%s has stood still for %s with:\n%v", subject, silence.Round(time.Second), err)
			}
		}
	}
}

func (s *soak) noteEverywhere(format string, args ...any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, subject := range s.subjects {
		subject.Note(format, args...)
	}
}

// user works on one release.
type user struct {
	*app
	random *rand.Rand
	// keeps holds the values that stay the same from edit to edit.
	keeps   observer.Values
	changes int
}

func (s *soak) newUser(t *testing.T, namespace, shard string, index int) *user {
	s.calm.RLock()
	defer s.calm.RUnlock()
	u := &user{
		app:    s.newApp(t, namespace, shard, sourcetest.Archive(t, observer.Chart())),
		random: rand.New(rand.NewPCG(uint64(s.seed), uint64(index))),
		keeps:  observer.Values{Claim: index%4 == 0 || index >= soakReleases-soakSets, CRD: index == 0},
	}
	u.removed = true
	u.template.Spec.MaxHistory = new(int32(3)) // Pruning frees the names that a stale replica may claim.
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.subjects = append(s.subjects, u.Subject)
	return u
}

func (s *soak) use(ctx context.Context, u *user, throughSet bool) {
	defer func() {
		if u.T.Failed() {
			u.T.Logf("PAWL_SEED=%d\ntimeline:\n%s%s", s.seed, u.Timeline(400), s.fleet.logsAbout(u.Namespace))
		}
	}()
	goesOn := func() bool { return ctx.Err() == nil && s.operations.Load() < int64(s.target) }
	counted := 0
	count := func() {
		now := u.Operations()
		s.operations.Add(int64(now - counted))
		counted = now
	}
	step, finish := func() { s.step(u) }, func() { s.finish(u) }
	if throughSet {
		set := s.newSetUser(u)
		step, finish = set.step, set.finish
	}
	for goesOn() {
		for steps := 0; steps < stepsPerRound && goesOn(); steps++ {
			step()
			count()
		}
		u.wantPromisesKept()
	}
	finish()
	u.wantPromisesKept()
	count()
}

// finish has a claim that is still kept taken up, and then deletes the release with its data.
func (s *soak) finish(u *user) {
	if u.release == nil {
		return
	}
	mended := u.keeps
	if mended.Value = "last"; u.keeps.Claim && u.removed {
		s.change(u, func() { u.create(mended) })
	} else if u.keeps.Claim && u.Tally().Kept > u.Tally().TakenUp {
		s.change(u, func() { u.edit(mended) })
	} else {
		s.calmly(u.wipeStatus)
	}
	u.wantPromisesKept()
	if u.keeps.Claim {
		s.calmly(u.wantHelmToRead)
		s.change(u, func() { u.consent(true) })
	}
	s.change(u, u.remove)
}

// consent gives or withdraws it. It is given in either form.
func (u *user) consent(given bool) {
	inSpec := given && u.random.IntN(2) == 0
	u.Note("consent: %t", given)
	u.Patch(u.release, fmt.Sprintf(`{"metadata": {"annotations": {%q: "%t"}}, "spec": {"deleteData": %t}}`,
		v1alpha1.DeleteDataAnnotation, given && !inSpec, inSpec))
}

func (s *soak) calmly(write func()) {
	s.calm.RLock()
	defer s.calm.RUnlock()
	write()
}

// change holds off a restart until the observer has seen the write. A watch cannot
// cross a restart, so the observer would date the write after the revision that it caused.
func (s *soak) change(u *user, write func()) {
	s.calmly(func() {
		write()
		generation := u.release.GetGeneration()
		if u.removed {
			generation = 0
		}
		u.await("the observer to see the change", func() bool { return u.Saw(u.release.GetUID(), generation) })
	})
}

func (s *soak) step(u *user) {
	switch draw := u.random.IntN(100); {
	case u.removed:
		if u.release != nil {
			u.awaitConcluded()
		}
		s.change(u, func() { u.create(s.nextValues(u)) })
	case draw < 10:
		s.change(u, u.remove)
	case draw < 15:
		s.calmly(u.wipeStatus)
	case draw < 18:
		s.rename(u)
	case draw < 22:
		s.rollBack(u)
	case draw < 24:
		s.loseRecords(u)
	case draw < 34 && u.keeps.Claim:
		s.change(u, func() { u.consent(u.random.IntN(2) == 0) })
	default:
		s.change(u, func() { u.edit(s.nextValues(u)) })
	}
	// One change in four is followed by the next while Pawl may still be at work on it.
	if hurry, pause := u.random.IntN(4) == 0, u.random.IntN(1500); hurry {
		clock.Elapse(time.Duration(pause) * time.Millisecond)
	} else {
		u.awaitConcluded()
	}
}

// nextValues has pods in only some revisions, since one Job costs as much as the rest of an operation.
func (s *soak) nextValues(u *user) observer.Values {
	u.changes++
	values := u.keeps
	percent := func(chance int) bool { return u.random.IntN(100) < chance }
	values.Value = fmt.Sprint("v", u.changes)
	values.Pruned, values.Hooks, values.UndoHooks = percent(40), percent(8), percent(25)
	values.Job, values.Fail = percent(4), percent(3)
	if values.Claim && percent(30) {
		values.Claim, values.Misspelt = false, true
		s.count(slipMisspelt)
	}
	return values
}
