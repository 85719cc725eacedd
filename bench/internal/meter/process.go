// Package meter reads what processes use, from Linux's /proc, and what a client asks of an API server.
package meter

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// tick is the unit of CPU time in /proc on every architecture that Go supports.
	tick = 10 * time.Millisecond
	// SamplePeriod keeps the sampler's own cost near one percent of a core.
	SamplePeriod = 200 * time.Millisecond
	// ShortSamplePeriod catches a peak that comes only once, such as that of one render.
	ShortSamplePeriod = 40 * time.Millisecond
)

// MiB is an amount of memory.
type MiB float64

func (m MiB) String() string { return fmt.Sprintf("%.0f MiB", float64(m)) }

// Supported fails on a system whose processes cannot be measured.
func Supported() error {
	self, err := procfs.Self()
	if err == nil {
		_, err = self.ProcSMapsRollup()
	}
	if err != nil {
		return fmt.Errorf("measuring CPU and memory needs Linux's /proc, so run this on Linux: %w", err)
	}
	return nil
}

// Family returns a process and its living children.
func Family(pid int) []int {
	family := []int{pid}
	all, _ := procfs.AllProcs() // Supported has read /proc.
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == pid {
			family = append(family, process.PID)
		}
	}
	return family
}

// CPU adds up the time used by processes, and by those of their children that have ended.
func CPU(pids ...int) (total time.Duration) {
	for _, process := range living(pids) {
		if stat, err := process.Stat(); err == nil {
			total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		}
	}
	return total
}

// Memory adds up the proportional set sizes of processes, in which a shared page counts once.
func Memory(pids ...int) (total MiB) {
	for _, process := range living(pids) {
		if maps, err := process.ProcSMapsRollup(); err == nil {
			total += MiB(maps.Pss+maps.SwapPss) / (1 << 20)
		}
	}
	return total
}

func living(pids []int) (processes []procfs.Proc) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			processes = append(processes, process)
		}
	}
	return processes
}

// SamplePeak samples the memory of a changing set of processes, until the returned function is called for the highest.
func SamplePeak(period time.Duration, pids func() []int) (stop func() MiB) {
	stopped, result := make(chan struct{}), make(chan MiB)
	go func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		var peak MiB
		for {
			select {
			case <-ticker.C:
				peak = max(peak, Memory(pids()...))
			case <-stopped:
				result <- max(peak, Memory(pids()...))
				return
			}
		}
	}()
	return func() MiB {
		close(stopped)
		return <-result
	}
}
