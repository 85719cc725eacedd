package store

import (
	"context"
	"errors"

	"pawl.dev/pawl/internal/store/backend"
)

var errHistoryGone = errors.New("the log no longer reaches back to that commit")

// resolveDoubt finds out whether a commit landed although its reply was lost.
// It adds an empty commit, after which the first can never land if it has not.
// If it has, the second shows that the first has reached any synchronous standby.
func (c *committer) resolveDoubt(d *draft) (landed bool, err error) {
	ctx, cancel := context.WithTimeout(c.running, c.options.Timeout)
	defer cancel()
	defer func() { c.metrics.resolvedDoubt(landed, err) }()
	fence := func(tail backend.Tail) (*backend.Commit, error) {
		if !tail.Follows || tail.Forked {
			return nil, errHistoryGone
		}
		return &backend.Commit{Mark: tail.Head.Next(), Parent: tail.Head.Token}, nil
	}
	for {
		if err = c.db.AppendLocked(ctx, backend.Turn{After: d.base.Mark}, fence); err == nil {
			landed, err = c.isInLog(ctx, d)
		}
		if err == nil {
			err = c.pullRound(ctx)
		}
		if err == nil || errors.Is(err, errHistoryGone) || !sleep(ctx, retryPause) {
			return landed, err
		}
	}
}

// isInLog reports whether the commit after a draft's base is the draft. That may be too large to be pulled under the lock.
func (c *committer) isInLog(ctx context.Context, d *draft) (bool, error) {
	tail, err := c.db.Pull(ctx, d.base.Mark, 0)
	switch {
	case err != nil:
		return false, err
	case tail.Forked || len(tail.Commits) == 0:
		return false, errHistoryGone
	}
	return tail.Commits[0].Token == d.Token, nil
}
