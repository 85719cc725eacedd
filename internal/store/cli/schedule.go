package cli

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/transfer"
)

const (
	defaultBackupInterval = 6 * time.Hour
	defaultBackupKeep     = 8
)

func registerSchedule(flags *pflag.FlagSet, schedule *transfer.Schedule) {
	flags.StringVar(&schedule.Dir, "backup-dir", "", "folder in which to keep backups, taken on a schedule; by default none are")
	flags.Var(newChecked(&schedule.Interval, defaultBackupInterval, "duration", parseBackupInterval),
		"backup-interval", "time between two backups in --backup-dir")
	flags.Var(countValue(&schedule.Keep, defaultBackupKeep, 1, maxCount), "backup-keep", "how many of them to keep")
}

func parseBackupInterval(text string) (time.Duration, error) {
	interval, err := time.ParseDuration(text)
	if err != nil || interval < time.Second {
		return 0, errors.New("use a duration of at least 1s, such as 30m or 24h")
	}
	return interval, nil
}

// checkSchedule refuses half a schedule, whose owner would believe that there are backups.
func checkSchedule(flags *pflag.FlagSet, env environment, schedule transfer.Schedule) error {
	for _, name := range []string{"backup-interval", "backup-keep"} {
		if source, set := env.source(flags.Lookup(name)); set && schedule.Dir == "" {
			return errors.New(source + " needs a folder for the backups; give --backup-dir")
		}
	}
	return nil
}

// startBackups runs the schedule, if there is one, until stop is called.
func (s settings) startBackups(ctx context.Context) (stop func()) {
	schedule, options := s.backups, s.database
	options.ReadOnly = true
	schedule.Open = func(ctx context.Context) (backend.Backend, error) { return s.endpoint.Open(ctx, options) }
	schedule.Log, schedule.Metrics = s.store.Log, s.store.Metrics
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if schedule.Dir != "" {
		running.Go(func() { schedule.Run(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
