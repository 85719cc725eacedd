package trouble

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/transfer"
	"pawl.dev/pawl/test/store/storetest"
)

const (
	backupLag  = `pawl_store_lag_seconds{loop="backup"}`
	lastBackup = "pawl_store_last_backup_timestamp_seconds"
)

func backupName(made time.Time) string {
	return "pawl-store-" + made.UTC().Format("20060102T150405Z") + ".backup.gz"
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestScheduledBackupsKeepTheLastFew(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		dir := filepath.Join(t.TempDir(), "new [folder]")
		p := storetest.Start(t, database, "--backup-dir="+dir, "--backup-interval=1s", "--backup-keep=2")
		_, err := p.Client(t).Put(patient(t), "key", "value")
		must(t, err)
		taken := func() int { return strings.Count(p.Logs(), "took a backup") }
		goal := taken() + 3
		eventually(t, "three more backups", func() bool { return taken() >= goal })
		p.Stop()
		names := namesIn(t, dir)
		if len(names) != 2 {
			t.Fatalf("the folder holds %q, want two backups", names)
		}
		newest := filepath.Join(dir, names[1])
		if info, err := os.Stat(newest); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the backup is %v and %v", info, err)
		}
		restored := storetest.SQLite(t)
		succeed(t, "restore", newest, "--endpoint="+restored)
		if count := serve(t, open(t, restored), store.Options{}).count(); count != 1 {
			t.Errorf("the newest backup has %d keys", count)
		}
	})
}

func TestTheScheduleGoesOnFromTheFolderAndSparesOtherFiles(t *testing.T) {
	t.Parallel()
	dir, now := t.TempDir(), time.Now()
	const litter, busy = ".pawl-store-backup-1.tmp", ".pawl-store-backup-2.tmp"
	older, old, future := backupName(now.Add(-50*time.Hour)), backupName(now.Add(-25*time.Hour)), backupName(now.AddDate(1, 0, 0))
	others := []string{busy, "by-hand.backup.gz", future, old + ".copy"}
	for _, name := range append([]string{litter, older, old}, others...) {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	must(t, os.Chtimes(filepath.Join(dir, litter), now.Add(-time.Hour), now.Add(-time.Hour)))
	p := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics,
		"--backup-dir="+dir, "--backup-interval=24h", "--backup-keep=2")
	p.WaitLog("took a backup")
	eventually(t, "the metrics", func() bool { return p.Metric(lastBackup) >= float64(now.Unix()) && p.Metric(backupLag) == 0 })
	made := p.Metric(lastBackup)
	want := slices.Sorted(slices.Values(append(others, old, backupName(time.Unix(int64(made), 0)))))

	p.Restart()
	eventually(t, "the metric", func() bool { return p.Metric(lastBackup) == made })
	p.Stop()
	if got := namesIn(t, dir); !slices.Equal(got, want) {
		t.Errorf("the folder holds\n%q, want\n%q", got, want)
	}
}

func TestAnEmptiedStoreDoesNotPushOutTheBackupsOfTheLostOne(t *testing.T) {
	t.Parallel()
	dir, lost := t.TempDir(), storetest.SQLite(t)
	p := storetest.Start(t, lost)
	for range 20 {
		_, err := p.Client(t).Put(patient(t), "key", "value")
		must(t, err)
	}
	good := backupName(time.Now().Add(-time.Hour))
	succeed(t, "backup", filepath.Join(dir, good), "--endpoint="+lost)
	storetest.Start(t, storetest.SQLite(t), "--backup-dir="+dir, "--backup-interval=1m", "--backup-keep=1").
		WaitLog("kept an old backup")
	if names := namesIn(t, dir); len(names) != 2 || names[0] != good {
		t.Errorf("the folder holds %q", names)
	}
}

func TestAFailingScheduleLagsAndStopsNoService(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "backups")
	must(t, os.WriteFile(dir, nil, 0o600))
	p := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics, "--backup-dir="+dir, "--backup-interval=1s")
	p.WaitLog("the scheduled backup failed")
	if lag, last, ready := p.Metric(backupLag), p.Metric(lastBackup), readiness(t, p); lag == 0 || last != 0 || ready != "ok" {
		t.Errorf("the lag is %v, the last backup at %v, and /readyz says %q", lag, last, ready)
	}
	must(t, os.Remove(dir))
	eventually(t, "a backup", func() bool { return p.Metric(lastBackup) > 0 && p.Metric(backupLag) == 0 })
}

func TestHalfAScheduleIsRefused(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--backup-interval=1h": "give --backup-dir", "--backup-keep=3": "give --backup-dir",
		"--backup-interval=0": "at least 1s", "--backup-interval=1d": "such as 30m or 24h", "--backup-keep=0": "from 1",
	} {
		expectFailure(t, storetest.Command{Args: []string{flag}, Dir: t.TempDir()}.Run(t), want)
	}
}

func TestVerifyChecksABackupAndOpensNoDatabase(t *testing.T) {
	t.Parallel()
	whole, err := os.ReadFile(releasedBackup)
	must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	database := storetest.SQLite(t)
	succeed(t, "restore", releasedBackup, "--endpoint="+database)
	packed := []byte(succeed(t, "backup", "-", "--compress", "--endpoint="+database))
	if !bytes.HasPrefix(packed, []byte("\x1f\x8b")) || len(packed) >= len(whole) {
		t.Errorf("--compress made %d bytes of %d", len(packed), len(whole))
	}
	for name, test := range map[string]struct {
		content []byte
		refusal string
	}{
		"whole": {whole, ""}, "compressed": {packed, ""},
		"empty": {nil, "ends too soon"}, "cut": {whole[:len(whole)-1], "ends too soon"},
		"compressed and cut": {packed[:len(packed)-1], "ends too soon"},
		"flipped":            {flipped, "damaged"}, "text": {[]byte("no such file\n"), "not a pawl-store backup"},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), test.content, 0o600))
		result := storetest.Command{Args: []string{"verify", name}, Dir: dir}.Run(t)
		if test.refusal != "" {
			expectFailure(t, result, test.refusal)
		} else if result.ExitCode != 0 || !strings.Contains(result.Stdout, fmt.Sprintf("holds %d keys", releasedKeys)) {
			t.Errorf("a %s backup gave %+v", name, result)
		}
		if names := namesIn(t, dir); len(names) != 1 {
			t.Errorf("verifying left %q", names)
		}
	}
}

// watched tells whether a snapshot is open.
type watched struct {
	backend.Backend
	reading atomic.Bool
}

func (w *watched) Snapshot(ctx context.Context, visitor backend.Visitor) error {
	w.reading.Store(true)
	defer w.reading.Store(false)
	return w.Backend.Snapshot(ctx, visitor)
}

func TestABackupsStalledReaderHoldsNoSnapshot(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database string) {
		db := &watched{Backend: open(t, database)}
		serve(t, db, store.Options{}).fill("", 100, incompressible(10_000))
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() {
			_, err := transfer.BackupToStream(t.Context(), db, writer, transfer.Options{})
			writer.CloseWithError(err)
		}()
		first := make([]byte, 1)
		_, err := reader.Read(first)
		must(t, err)
		if db.reading.Load() {
			t.Error("the snapshot is open while the reader takes its time")
		}
		summary, _, err := transfer.CheckBackup(patient(t), io.MultiReader(bytes.NewReader(first), reader), transfer.Progress{})
		if err != nil || summary.Keys != 100 {
			t.Errorf("the backup gave %+v and %v", summary, err)
		}
	})
}

func TestABackupIsStreamedWithoutATemporaryFolder(t *testing.T) {
	t.Parallel()
	args := []string{"backup", "-", "--endpoint=" + releasedSQLite(t)}
	result := storetest.Command{Args: args, Env: []string{"TMPDIR=" + filepath.Join(t.TempDir(), "missing")}}.Run(t)
	summary, _, err := transfer.CheckBackup(patient(t), strings.NewReader(result.Stdout), transfer.Progress{})
	if err != nil || summary.Keys != releasedKeys {
		t.Errorf("the backup gave %+v and %v, after: %s", summary, err, result.Stderr)
	}
}
