package cli

import (
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	h "pawl.dev/pawl/test/internal/harness"
)

// onTerminal returns what pawl prints to a pseudo-terminal.
func onTerminal(e *h.Env, environment string, args ...string) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	e.Must(err)
	defer screen.Close()
	e.Must(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	e.Must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	e.Must(err)
	cmd := h.Command(h.Pawl, append(args, "-n", e.Namespace)...)
	cmd.Stdout, cmd.Env = terminal, append(cmd.Env, environment)
	e.Must(cmd.Run())
	e.Must(terminal.Close())
	shown, _ := io.ReadAll(screen) // A closed terminal ends with an error.
	return string(shown)
}

func TestColourIsForPeopleAtTerminals(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Declare("web", "")
	e.WantText(onTerminal(e, "TERM=xterm", "get"), "\x1b[33mPending\x1b[0m")
	for _, plain := range []string{
		onTerminal(e, "NO_COLOR=1", "get"), onTerminal(e, "TERM=xterm", "why", "web", "-o", "json"), e.Pawl("why", "web"),
	} {
		e.WantText(plain, "Pending")
		wantNoText(e, plain, "\x1b")
	}
}
