package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

// recorder keeps the errors that are reported through it.
type recorder struct {
	testing.TB
	errors string
}

func (r *recorder) Errorf(format string, args ...any) { r.errors += fmt.Sprintf(format, args...) }

func TestARaceInAKilledReplicaFailsItsTest(t *testing.T) {
	const script = "#!/bin/sh\nprintf 'WARNING: DATA RACE\\nWrite by goroutine 7\\n==================\\n' >&2\nexec sleep 600\n"
	reported := &recorder{}
	t.Run("replica", func(t *testing.T) {
		reported.TB = t
		e := &h.Env{T: reported, Namespace: "racing", Binary: filepath.Join(t.TempDir(), "pawl")}
		e.Must(os.WriteFile(e.Binary, []byte(script), 0o700))
		replica := e.StartController()
		e.Eventually("the report", func() bool { return strings.Contains(replica.Log(), "====") })
		replica.Kill()
	})
	if !strings.Contains(reported.errors, "Write by goroutine 7") {
		t.Errorf("the report is not among the test's errors: %q", reported.errors)
	}
}
