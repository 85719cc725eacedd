package render

import (
	"fmt"
	"os"
	"time"
)

const memoryPollInterval = 10 * time.Millisecond

// ownExecutable stays this very binary even after its file has been replaced.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

func residentBytes(pid int) (int64, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0, err
	}
	var total, resident int64
	_, err = fmt.Sscan(string(statm), &total, &resident)
	return resident * int64(os.Getpagesize()), err
}

// raiseOOMScore asks the kernel to kill this process before its parent when
// their container runs out of memory. Not every sandbox allows it.
func raiseOOMScore() {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}
