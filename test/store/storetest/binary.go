// Package storetest runs the real pawl-store binary for tests.
package storetest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/child"
)

// Patience bounds each wait. It is long because the machine may be busy.
const Patience = 2 * time.Minute

// Binary returns $PAWL_STORE_BINARY, or else builds bin/pawl-store once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("PAWL_STORE_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	// A lasting path spares the linker when nothing has changed, and leaves nothing to clean up.
	path := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "bin", "pawl-store")
	if output, err := exec.Command("go", "build", "-o", path, "pawl.dev/pawl/cmd/pawl-store").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build pawl-store: %w\n%s", err, output)
	}
	return path, nil
})

// SQLite returns the endpoint of a new file that is deleted when the test ends.
func SQLite(t testing.TB) string {
	return "sqlite://" + filepath.Join(t.TempDir(), "state.db")
}

// Command is one way to call the binary.
type Command struct {
	// Program is another build to call in its place.
	Program string
	Args    []string
	// Env is added to the test's variables, less any that would configure the store or its database.
	Env []string
	// Dir is the working directory. By default it is the test's.
	Dir string
}

func (c Command) build(t testing.TB) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(cmp.Or(c.Program, Binary(t)), c.Args...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "KINE_") || strings.HasPrefix(entry, "PG") || strings.HasPrefix(entry, "NOTIFY_SOCKET=")
	})
	cmd.Env, cmd.Dir = append(inherited, c.Env...), c.Dir
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a command that ends by itself. Its failure does not fail the test.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args}.Run(t)
}

// Run is like the function Run.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := c.build(t)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	select {
	case <-process.Done():
	case <-time.After(Patience):
		process.Kill()
		t.Fatalf("pawl-store did not end:\n%s", &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}
