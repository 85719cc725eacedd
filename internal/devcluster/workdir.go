package devcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"pawl.dev/pawl/internal/devcluster/tools"
	"pawl.dev/pawl/internal/fault"
)

// workDir is the folder of one running cluster. The cluster owns three names in
// it: kubeconfig, control-plane and devcluster.lock. The rest is left alone.
type workDir struct {
	root      string
	temporary bool
	lock      *os.File
}

// claimWorkDir locks a folder, or a new temporary one for "", and clears what an earlier cluster left.
func claimWorkDir(path string) (*workDir, error) {
	dir := &workDir{temporary: path == ""}
	if err := dir.claim(path); err != nil {
		dir.lock.Close()
		return nil, fault.Permanent(ReasonDirUnusable, "cannot keep a cluster in %q: %w; choose another folder", dir.root, err)
	}
	return dir, nil
}

func (d *workDir) claim(path string) (err error) {
	if d.temporary {
		if path, err = os.MkdirTemp("", "devcluster-"); err != nil {
			return err
		}
	}
	if d.root, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := os.MkdirAll(d.root, 0o700); err != nil {
		return err
	}
	// The lock file stays behind, as proof that the other two names are ours to replace.
	lockPath := filepath.Join(d.root, "devcluster.lock")
	owned := []string{d.kubeconfig(), d.file()}
	for _, path := range owned {
		if exists(path) && !exists(lockPath) {
			return fmt.Errorf("it holds a %s that devcluster did not make", filepath.Base(path))
		}
	}
	if d.lock, err = os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another cluster is running there (%w)", err)
	}
	for _, path := range owned {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(d.file("pki"), 0o700), os.Mkdir(d.file("logs"), 0o700), os.Mkdir(d.file("bin"), 0o700))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// release gives the folder up. One that the caller chose keeps its logs.
func (d *workDir) release() error {
	defer d.lock.Close()
	if d.temporary {
		return os.RemoveAll(d.root)
	}
	return os.RemoveAll(d.kubeconfig())
}

func (d *workDir) kubeconfig() string { return filepath.Join(d.root, "kubeconfig") }

func (d *workDir) file(elements ...string) string {
	return filepath.Join(d.root, "control-plane", filepath.Join(elements...))
}

func (d *workDir) log(component string) string { return d.file("logs", component+".log") }

func (d *workDir) openLog(component string) (*os.File, error) {
	return os.OpenFile(d.log(component), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
}

func (d *workDir) componentKubeconfig(component string) string {
	return d.file("pki", component+".kubeconfig")
}

func (d *workDir) linkTools(set tools.Set) error {
	return errors.Join(
		os.Symlink(set.Kubectl, d.file("bin", string(tools.Kubectl))),
		os.Symlink(set.Helm4, d.file("bin", string(tools.Helm4))),
		os.Symlink(set.Helm3, d.file("bin", string(tools.Helm3))),
	)
}
