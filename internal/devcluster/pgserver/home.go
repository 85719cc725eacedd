package pgserver

import (
	"bytes"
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

const loopback = "127.0.0.1"

// home is what one server keeps across restarts: a temporary folder, a port, and the user who runs it.
type home struct {
	dir         string
	port        int
	releasePort func() error
	// owner is nil unless this process is root, which both servers refuse to run as.
	owner *syscall.Credential
}

func newHome() (*home, error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	number, releasePort, err := port.Reserve()
	if err != nil {
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	h := &home{port: number, releasePort: releasePort, owner: owner}
	if h.dir, err = os.MkdirTemp("", "pgserver-"); err == nil {
		err = h.own(h.dir)
	}
	if err != nil {
		return nil, errors.Join(err, h.remove())
	}
	return h, nil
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

func (h *home) addr() string { return net.JoinHostPort(loopback, strconv.Itoa(h.port)) }

func (h *home) path(elements ...string) string {
	return filepath.Join(h.dir, filepath.Join(elements...))
}

func (h *home) own(path string) error {
	if h.owner == nil {
		return nil
	}
	return os.Chown(path, int(h.owner.Uid), int(h.owner.Gid))
}

// write makes files that only the server's user can read. The keys are paths within the folder.
func (h *home) write(files map[string]string) error {
	for name, content := range files {
		if err := os.WriteFile(h.path(name), []byte(content), 0o600); err != nil {
			return err
		}
		if err := h.own(h.path(name)); err != nil {
			return err
		}
	}
	return nil
}

// command prepares a program to run in the folder, free of the caller's PG* variables and locale.
func (h *home) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner}
	return cmd
}

// start starts a command, and explains the refusal that follows from giving up root.
func (h *home) start(cmd *exec.Cmd) (*child.Process, error) {
	process, err := child.Start(cmd)
	if h.owner != nil && errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; the user nobody must be able to reach that program and %s, so move it or change TMPDIR",
			err, h.dir)
	}
	return process, err
}

// run runs a command to its end. An error includes what it printed.
func (h *home) run(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	process, err := h.start(cmd)
	if err == nil {
		err = process.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}

func (h *home) remove() error {
	return errors.Join(os.RemoveAll(h.dir), h.releasePort())
}
