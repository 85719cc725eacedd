//go:build !linux

package render

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// Each poll starts a process, so a quick render should be over before the first.
const memoryPollInterval = 50 * time.Millisecond

func ownExecutable() (string, error) { return os.Executable() }

// residentBytes asks ps, since macOS has no /proc, does not enforce memory
// rlimits, and offers the figure only through cgo.
func residentBytes(pid int) (int64, error) {
	out, err := exec.Command("/bin/ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	return kibibytes << 10, err
}

func raiseOOMScore() {}
