package sqlite

import (
	"os"
	"path/filepath"
	"testing"
)

// A file that was noted by one call may be checked by the other.
func TestBothWaysToLookAtAFileAgree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	if err := os.WriteFile(path, []byte("five!"), 0o600); err != nil {
		t.Fatal(err)
	}
	want, err := statWithTimes(path)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := stat(path); err != nil || got != want || got.size != 5 {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}
