package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/port"
)

// Loopback is the only address that a server listens on.
const Loopback = "127.0.0.1"

// home is what one server keeps across restarts: a temporary folder, a port, and the user who runs it.
type home struct {
	dir         string
	port        int
	releasePort func() error
	// owner is nil unless this process is root, which the servers refuse to run as.
	owner *syscall.Credential
}

// New makes a home for a server that is yet to be launched. name begins that of its folder.
func New(name string) (*Daemon, error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	number, releasePort, err := port.Reserve()
	if err != nil {
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	d := &Daemon{home: home{port: number, releasePort: releasePort, owner: owner}}
	if d.dir, err = os.MkdirTemp("", name+"-"); err == nil {
		err = d.own(d.dir)
	}
	if err != nil {
		return nil, errors.Join(err, d.remove())
	}
	return d, nil
}

func unprivilegedUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("%w: it cannot run as root: %w; add that user, or run as another", ErrUnavailable, err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// Port stays the same across restarts.
func (h *home) Port() int { return h.port }

// Addr returns the host and port.
func (h *home) Addr() string { return net.JoinHostPort(Loopback, strconv.Itoa(h.port)) }

// Path locates a file of the folder.
func (h *home) Path(name string) string { return filepath.Join(h.dir, name) }

func (h *home) own(path string) error {
	if h.owner == nil {
		return nil
	}
	return os.Chown(path, int(h.owner.Uid), int(h.owner.Gid))
}

// Write makes files that only the server's user can read. The keys are paths within the folder.
func (h *home) Write(files map[string]string) error {
	for name, content := range files {
		if err := os.WriteFile(h.Path(name), []byte(content), 0o600); err != nil {
			return err
		}
		if err := h.own(h.Path(name)); err != nil {
			return err
		}
	}
	return nil
}

// Command prepares a program to run in the folder, free of the caller's variables and locale.
func (h *home) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner}
	return cmd
}

// explain adds the remedy to a refusal to start that follows from giving up root.
func (h *home) explain(err error) error {
	if h.owner == nil || !errors.Is(err, os.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w; the user nobody must be able to reach that program and %s, so move it or change TMPDIR", err, h.dir)
}

// Run runs a command to its end. An error includes what it printed.
func (h *home) Run(cmd *exec.Cmd) error {
	if output, err := child.Run(cmd); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), h.explain(err), output)
	}
	return nil
}

func (h *home) remove() error {
	return errors.Join(os.RemoveAll(h.dir), h.releasePort())
}
