package fault

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestGuardNamesAPanicAndItsPlace(t *testing.T) {
	err := Guard(func() error { panic("out of order") })
	want := "out of order, at fault.TestGuardNamesAPanicAndItsPlace"
	if err == nil || !strings.Contains(err.Error(), want) || IsPermanent(err) {
		t.Errorf("got %v, want an error that is retried and contains %q", err, want)
	}
	if err := Guard(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want the function's own error", err)
	}
}
