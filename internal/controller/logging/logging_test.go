package logging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "jobs"}, "", errors.New("no rights"))

func unanswered(address string) error {
	return fmt.Errorf("list: %w", &url.Error{Op: "Get", URL: address, Err: io.EOF})
}

// wantLines runs a story on a fake clock, and compares the level and message of each line that is shown.
func wantLines(t *testing.T, level slog.Level, story func(log *Log, library logr.Logger), want ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		levelAndMessage := func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key != slog.LevelKey && attr.Key != slog.MessageKey {
				return slog.Attr{}
			}
			return attr
		}
		log := New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: level, ReplaceAttr: levelAndMessage}))
		story(log, logr.FromSlogHandler(log.Libraries.Handler()))
		text := strings.NewReplacer("level=", "", "msg=", "", `"`, "").Replace(out.String())
		if got := strings.Split(strings.TrimSpace(text), "\n"); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// advance moves the fake clock.
func advance(by time.Duration) {
	<-time.After(by)
	synctest.Wait()
}

func TestLibrariesAreHeardOnlyWhenDebugging(t *testing.T) {
	story := func(log *Log, library logr.Logger) {
		library.Info("Starting workers")
		library.V(1).Info("Response body")
		library.Error(context.Canceled, "Failed to update lease")
		library.Error(errors.New("leader election lost"), "error received after stop sequence was engaged")
		log.Pawl.Info("Starting")
	}
	wantLines(t, slog.LevelInfo, story, "INFO Starting")
	wantLines(t, slog.LevelDebug, story, "DEBUG Starting workers", "DEBUG Failed to update lease", "INFO Starting")
}

func TestEachProblemIsToldOnce(t *testing.T) {
	wantLines(t, slog.LevelInfo, func(log *Log, library logr.Logger) {
		for i := range 2 {
			library.WithValues("name", "web", "reconcileID", i).Error(errForbidden, "Reconciler error")
			library.WithValues("name", "db", "reconcileID", i).Error(errForbidden, "Reconciler error")
			library.Error(nil, "Observed a panic", "panic", "out of range", "stacktrace", fmt.Sprint("goroutine ", i))
			library.Error(unanswered(fmt.Sprint("https://edge/api?timeout=", i)), "Failed to watch")
			log.Pawl.Warn("Cannot sweep", "error", unanswered("https://edge/apis"))
			log.Pawl.Warn("UpgradeFailed")
		}
	}, "ERROR Reconciler error", "ERROR Reconciler error", "ERROR Observed a panic", "ERROR Failed to watch",
		"WARN UpgradeFailed", "WARN UpgradeFailed")
}

func TestAProblemThatLastsIsToldAgain(t *testing.T) {
	wantLines(t, slog.LevelInfo, func(_ *Log, library logr.Logger) {
		for range 3 {
			library.Error(errForbidden, "Failed to watch")
			advance(repeatAfter * 2 / 3)
		}
	}, "ERROR Failed to watch", "ERROR Failed to watch")
}

func TestAnOutageHidesOnlyWhatItExplains(t *testing.T) {
	wantLines(t, slog.LevelInfo, func(log *Log, library logr.Logger) {
		for range 3 { // It comes and goes.
			log.Outage.note(io.EOF)
			log.Pawl.Warn("Cannot sweep", "error", unanswered("https://hub/api"))
			library.Error(context.DeadlineExceeded, "Error retrieving lease lock")
			log.Outage.note(nil)
			library.Error(errForbidden, "Failed to watch")
			advance(recovery * 2 / 3)
		}
		library.Error(nil, "Observed a panic")
		log.Pawl.Error("Cannot apply", "error", errors.New("it is not YAML"))
		advance(recovery)
		library.Error(errForbidden, "Failed to watch")
	}, "ERROR Requests to the API server fail; trying again until it answers", "ERROR Observed a panic", "ERROR Cannot apply",
		"INFO The API server answers again", "ERROR Failed to watch")
}
