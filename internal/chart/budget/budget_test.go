package budget

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// take returns once the room has been claimed.
func take(t *testing.T, b *Budget, use Use, size int64) *Claim {
	c := b.Claim(use)
	if err := c.Run(t.Context(), func() error { return c.Need(size, 0) }); err != nil {
		t.Error(err)
	}
	return c
}

func TestWorkStaysWithinTheBudgetAndAllOfItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(800 * mib)
		var group sync.WaitGroup
		var mu sync.Mutex
		var now, peak int64
		hold := func(size int64) {
			mu.Lock()
			defer mu.Unlock()
			now += size
			peak = max(peak, now)
		}
		for i := range 100 {
			group.Go(func() {
				for _, use := range []Use{Fetching, Deploying} {
					size := int64(40+i%3*30) * mib
					c := take(t, b, use, size)
					hold(size)
					if use == Deploying {
						take(t, b, Rendering, 100*mib).Release()
					}
					<-time.After(time.Second) // The clock is synctest's.
					hold(-size)
					c.Release()
				}
			})
		}
		// Each use may run one piece of work beyond the total.
		if group.Wait(); peak > 900*mib || peak < 500*mib || b.claimed != [uses]int64{} {
			t.Errorf("the peak was %d MiB, and %v is left", peak/mib, b.claimed)
		}
	})
}

func TestLargeWorkIsNotOvertakenAndSmallWorkNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(800 * mib)
		first, admitted := take(t, b, Fetching, 100*mib), make(chan *Claim)
		go func() { admitted <- take(t, b, Fetching, 2000*mib) }()
		synctest.Wait()
		if err := b.Claim(Fetching).Need(10*mib, 0); !IsShortage(err) {
			t.Errorf("later work got %v", err)
		}
		if err := errors.Join(b.Claim(Fetching).Need(mib, 0), first.Need(110*mib, 0)); err != nil {
			t.Errorf("small work, or work that had begun, got %v", err)
		}
		first.Release()
		<-admitted
		take(t, b, Rendering, 300*mib) // Another use still gets its turn.
	})
}

func TestAWaitEndsWithItsContextAndFreesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(100 * mib)
		take(t, b, Rendering, 60*mib)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		c := b.Claim(Rendering)
		if err := c.Run(ctx, func() error { return c.Need(60*mib, 0) }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if err := c.Need(40*mib, 0); err != nil {
			t.Error(err)
		}
	})
}

func TestWhatIsKeptCountsUntilItIsGarbage(t *testing.T) {
	b, value := New(80*mib), new([64]byte)
	take(t, b, Fetching, 40*mib).Release()
	Keep(b, value, 40*mib)
	if err := b.Claim(Fetching).Need(40*mib, 0); !IsShortage(err) {
		t.Errorf("beside a kept value: %v", err)
	}
	runtime.KeepAlive(value)
	if take(t, b, Fetching, 40*mib); b.kept != 0 {
		t.Errorf("admitted while %d bytes were kept", b.kept)
	}
}

func TestValuesThatAreNeverLetGoOnlySlowFetching(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(80*mib), time.Now()
		b.kept, b.lastFetch = 80*mib, began.Add(2*time.Second-patience)
		if take(t, b, Fetching, 40*mib); time.Since(began) != 2*time.Second {
			t.Errorf("admitted after %s", time.Since(began))
		}
	})
}

func TestATurnWaitsBetweenPassesAndKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, woken := New(100*mib), make(chan int, 3)
		holder := take(t, b, Deploying, 100*mib)
		var turns [3]Turn
		pass := func(i int) error {
			c := turns[i].Begin(b, Deploying)
			defer synctest.Wait()
			defer turns[i].End(c, func() { woken <- i })
			return c.Need(100*mib, 0)
		}
		for _, i := range []int{0, 1, 2, 0} {
			if err := pass(i); !IsShortage(err) {
				t.Fatalf("pass %d got %v", i, err)
			}
		}
		turns[1].Leave()
		holder.Release()
		if first := <-woken; first != 0 || !turns[0].HasCome() || pass(0) != nil {
			t.Fatalf("%d was woken first, or had no room", first)
		}
		if next := <-woken; next != 2 {
			t.Fatalf("%d was woken next", next)
		}
		<-time.After(patience + time.Second) // The clock is synctest's.
		if turns[2].HasCome() || b.Waiting() > 0 || b.Claim(Deploying).Need(100*mib, 0) != nil {
			t.Error("room that no pass took is still held")
		}
	})
}
