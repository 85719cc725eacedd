package budget

import (
	"context"
	"sync"
	"time"
)

// Turn keeps a place in a queue for work that runs in passes, and must not wait within one. The zero Turn has no place.
type Turn struct {
	mu sync.Mutex
	// leave is set while it waits, and granted once the room has come.
	leave   context.CancelFunc
	granted *Claim
}

// Begin returns the claim of a pass, which has any room that was waited for.
func (t *Turn) Begin(b *Budget, use Use) *Claim {
	if granted := t.take(); granted != nil {
		return granted
	}
	return b.Claim(use)
}

// End releases the claim of a pass. If that was refused room, it queues for it, and calls wake once it has come.
func (t *Turn) End(c *Claim, wake func()) {
	c.Release()
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.lacked == 0 || t.leave != nil || t.granted != nil {
		return
	}
	ctx, leave := context.WithCancel(context.Background())
	t.leave = leave
	go func() {
		defer leave()
		if next := c.budget.Claim(c.use); next.wait(ctx, &shortage{c.lacked}) == nil && t.grant(ctx, next) {
			wake()
		}
	}()
}

// grant keeps the room for the next pass, but not for ever, since there may be none.
func (t *Turn) grant(ctx context.Context, c *Claim) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		c.Release()
		return false
	}
	t.leave, t.granted = nil, c
	time.AfterFunc(patience, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.granted == c {
			t.granted = nil
			c.Release()
		}
	})
	return true
}

// HasCome reports whether room is being kept for the next pass.
func (t *Turn) HasCome() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.granted != nil
}

// Leave gives up the place, or the room that has come.
func (t *Turn) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.leave != nil {
		t.leave()
	}
	t.granted.Release()
	t.leave, t.granted = nil, nil
}

func (t *Turn) take() (granted *Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	granted, t.granted = t.granted, nil
	return granted
}
