package cli

import (
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/postgres"
)

// registerIgnored adds those of kine's flags that mean nothing here. The usage of each says why.
func registerIgnored(flags *pflag.FlagSet) {
	ignored := pflag.NewFlagSet("ignored", pflag.ContinueOnError)
	ignored.Int("datastore-max-idle-connections", 0, "idle connections are closed by --datastore-connection-max-idle-time")
	ignored.Int64("poll-batch-size", 0, "other processes' writes are read by whole commits")
	ignored.Duration("slow-sql-warning-threshold", 0, "slow commits are logged by --slow-sql-threshold")
	for _, name := range []string{
		"peer-bind-address", "peer-advertise-address", "s3-bucket", "s3-folder", "s3-endpoint", "s3-region",
		"s3-access-key", "s3-secret-key", "s3-session-token", "s3-profile", "s3-ca-bundle",
	} {
		ignored.String(name, "", "it is for kine's t4 driver")
	}
	ignored.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(ignored)
}

// reportIgnored logs one line for each setting that is not obeyed. It logs no values, some of which are secret.
func reportIgnored(log *slog.Logger, flags *pflag.FlagSet, env environment, s settings) {
	const message = "a setting has no effect"
	flags.VisitAll(func(flag *pflag.Flag) {
		source, set := env.source(flag)
		if reason := whyIgnored(flag, s); set && reason != "" {
			log.Warn(message, "setting", source, "reason", reason)
		}
	})
	for _, variable := range env.unknown(flags) {
		log.Warn(message, "setting", variable, "reason", "pawl-store has no such variable")
	}
	limit := s.database.MaxConnections
	if s.endpoint.Kind() != endpoint.SQLite && limit > 0 && limit < postgres.MinConnections {
		log.Warn("--datastore-max-open-connections is too low, and has been raised", "connections", postgres.MinConnections)
	}
}

func whyIgnored(flag *pflag.Flag, s settings) string {
	among := func(names ...string) bool { return slices.Contains(names, flag.Name) }
	switch {
	case flag.Hidden:
		return flag.Usage
	case s.endpoint.Kind() == endpoint.SQLite && among("ca-file", "cert-file", "key-file", "skip-verify",
		"datastore-max-open-connections", "datastore-connection-max-lifetime", "datastore-connection-max-idle-time"):
		return "it is for PostgreSQL and MySQL"
	case s.store.CompactInterval == 0 && among("compact-interval-jitter", "compact-min-retain"):
		return "without --compact-interval, the API server decides what to compact"
	case s.metrics.address == metricsOff && among("metrics-enable-profiling"):
		return "--metrics-bind-address is 0"
	}
	return ""
}
