package cli

import (
	"math/rand/v2"
	"time"

	"github.com/spf13/pflag"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/etcdapi"
	"pawl.dev/pawl/internal/store/transfer"
)

const (
	defaultMetricsAddress = "127.0.0.1:8080"
	defaultMinRetain      = 1000
)

// serveFlags are the flags of the root command. Their names are kine's.
type serveFlags struct {
	database      databaseFlags
	log           logFlags
	listen        listenAddress
	allowInsecure bool
	tls           tlsFiles
	metrics       metricsFlags
	store         store.Options
	api           etcdapi.Options
	backups       transfer.Schedule

	minRetain, jitterPercent int
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.Var(newChecked(&f.listen, listenAddress{"unix", defaultSocket}, "address", parseListenAddress),
		"listen-address", "where to serve etcd clients: HOST:PORT, unix://PATH or unixs://PATH")
	flags.BoolVar(&f.allowInsecure, "allow-insecure-listen", false, "serve beyond loopback without client certificates")
	flags.StringVar(&f.tls.cert, "server-cert-file", "", "certificate to show to clients")
	flags.StringVar(&f.tls.key, "server-key-file", "", "key of --server-cert-file")
	flags.StringVar(&f.tls.clientCA, "trusted-ca-file", "", "demand client certificates that this authority signed")

	flags.Var(durationValue(&f.api.ProgressInterval, etcdapi.DefaultProgressInterval),
		"watch-progress-notify-interval", "how often a quiet watch is told the revision")
	flags.Var(newChecked(&f.api.Version, etcdapi.DefaultVersion, "version", parseVersion), "emulated-etcd-version",
		"version of etcd to report")
	flags.Var(durationValue(&f.store.PollInterval, store.DefaultPollInterval),
		"datastore-poll-interval", "how often to look for other processes' writes, in case their signals are lost")
	flags.DurationVar(&f.store.SlowCommit, "slow-sql-threshold", time.Second,
		"log a commit that takes longer than this; 0 logs none")

	flags.Var(durationValue(&f.store.CompactInterval, 0), "compact-interval",
		"how often to compact; 0 leaves it to the API server")
	flags.Var(countValue(&f.jitterPercent, 0, 0, 99), "compact-interval-jitter",
		"percent by which this process's --compact-interval may differ")
	flags.Var(countValue(&f.minRetain, defaultMinRetain, 0, maxCount), "compact-min-retain",
		"revisions that --compact-interval always keeps")
	flags.Var(countValue(&f.store.CompactBatchSize, store.DefaultCompactBatchSize, 1, maxCount),
		"compact-batch-size", "compacted changes to delete at a time")
	flags.Var(durationValue(&f.store.CompactTimeout, store.DefaultCompactTimeout), "compact-timeout",
		"time allowed for one such deletion")

	registerSchedule(flags, &f.backups)
	f.metrics.register(flags)
	f.log.register(flags)
	registerIgnored(flags)
}

// settings are the flags once they have been checked against each other.
type settings struct {
	endpoint endpoint.Endpoint
	database endpoint.Options
	listen   listenAddress
	tls      tlsFiles
	metrics  metricsFlags
	store    store.Options
	api      etcdapi.Options
	backups  transfer.Schedule
}

func (f *serveFlags) settings() (s settings, err error) {
	s = settings{database: f.database.options(), tls: f.tls, metrics: f.metrics, store: f.store, api: f.api, backups: f.backups}
	s.store.SlowCommit = max(0, f.store.SlowCommit)
	s.store.CompactMinRetain = int64(f.minRetain)
	s.store.CompactInterval = jitter(f.store.CompactInterval, f.jitterPercent, rand.Float64())
	if s.endpoint, err = f.database.endpoint(); err != nil {
		return s, err
	}
	if err = f.tls.check(); err != nil {
		return s, err
	}
	if s.listen, err = f.listen.resolve(); err != nil {
		return s, err
	}
	return s, s.listen.check(f.tls, f.allowInsecure)
}

// jitter moves an interval by up to percent either way, as draw goes from 0 to 1.
func jitter(interval time.Duration, percent int, draw float64) time.Duration {
	return interval + time.Duration(float64(interval)*float64(percent)/100*(2*draw-1))
}
