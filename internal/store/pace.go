package store

import (
	"sync/atomic"
	"time"
)

// pace sizes the steps of a loop, so that a step which did not get through is not simply tried again.
type pace struct {
	least, most int
	current     atomic.Int64
}

func newPace(least, first, most int) *pace {
	p := &pace{least: least, most: most}
	p.set(first)
	return p
}

func (p *pace) size() int    { return int(p.current.Load()) }
func (p *pace) set(size int) { p.current.Store(int64(min(max(size, p.least), p.most))) }
func (p *pace) shrink()      { p.set(p.size() / 4) }
func (p *pace) grow()        { p.set(p.size() * 2) }

// adjust steers towards steps that take no longer than target. Only a step that used most of its size can make it grow.
func (p *pace) adjust(err error, used int, took, target time.Duration) {
	switch {
	case err != nil || took > target:
		p.shrink()
	case used > p.size()/2 && took < target/4:
		p.grow()
	}
}
