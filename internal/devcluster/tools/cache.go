package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"pawl.dev/pawl/internal/fault"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "PAWL_TOOL_CACHE"

const lockRetry = 50 * time.Millisecond

// CacheDir returns the absolute path of the cache for this system.
func CacheDir() (string, error) {
	dir := os.Getenv(CacheVariable)
	if dir == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", CacheUnusable(err)
		}
		dir = filepath.Join(userCache, "pawl", "tools")
	}
	dir, err := filepath.Abs(filepath.Join(dir, runtime.GOOS+"-"+runtime.GOARCH))
	return dir, CacheUnusable(err)
}

// Fill calls produce, unless the file wanted exists, while no other process may write to dir.
// produce gets an empty folder to work in, and must make wanted last, since that says that all is whole.
func Fill(ctx context.Context, dir, wanted string, progress io.Writer, produce func(staging string) error) error {
	if isFile(wanted) {
		return nil
	}
	held, err := lock(ctx, dir, progress)
	if err != nil {
		return err
	}
	defer held.Close()
	if isFile(wanted) {
		return nil
	}
	// The name is fixed, so that what a killed process left here is cleared.
	staging := filepath.Join(dir, "staging")
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o755)); err != nil {
		return CacheUnusable(err)
	}
	defer os.RemoveAll(staging)
	return produce(staging)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// lock takes the right to write to dir, until the result is closed.
func lock(ctx context.Context, dir string, progress io.Writer) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, CacheUnusable(err)
	}
	file := flock.New(filepath.Join(dir, "lock"), flock.SetPermissions(0o644))
	free, err := file.TryLock()
	if err != nil {
		return nil, CacheUnusable(err)
	}
	if !free {
		fmt.Fprintln(progress, "Waiting for another process that is fetching tools")
		if _, err := file.TryLockContext(ctx, lockRetry); err != nil {
			return nil, fmt.Errorf("wait for the tool cache: %w", err)
		}
	}
	return file, nil
}

// CacheUnusable explains an error of the file system that holds the cache. It leaves nil alone.
func CacheUnusable(err error) error {
	if err == nil {
		return nil
	}
	return fault.Permanent(ReasonCacheUnusable,
		"cannot use the tool cache: %w; set %s to a writable folder with 1 GB free", err, CacheVariable)
}
