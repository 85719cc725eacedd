package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/postgres"
)

// forever stands for no limit, which the backend's zero values do not mean.
const forever = 100 * 365 * 24 * time.Hour

// databaseFlags say which database to use. Every command has them, with their variables applied before it runs.
type databaseFlags struct {
	address                  string
	tls                      endpoint.TLS
	maxConnections           int32
	maxLifetime, maxIdleTime time.Duration
}

func (d *databaseFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&d.address, "endpoint", "",
		"the database: "+endpoint.Forms+" (default sqlite://"+endpoint.DefaultSQLitePath+")")
	flags.StringVar(&d.tls.CAFile, "ca-file", "", "authority that signed the database's certificate")
	flags.StringVar(&d.tls.CertFile, "cert-file", "", "certificate to show to the database")
	flags.StringVar(&d.tls.KeyFile, "key-file", "", "key of --cert-file")
	flags.BoolVar(&d.tls.SkipVerify, "skip-verify", false, "do not check the database's certificate")
	flags.Int32Var(&d.maxConnections, "datastore-max-open-connections", postgres.DefaultMaxConnections,
		fmt.Sprintf("most connections to the database, at least %d; 0 selects the default", postgres.MinConnections))
	flags.DurationVar(&d.maxLifetime, "datastore-connection-max-lifetime", 0,
		"age at which a connection is replaced; 0 for no limit")
	flags.DurationVar(&d.maxIdleTime, "datastore-connection-max-idle-time", 2*time.Minute,
		"time after which an idle connection is closed; 0 for no limit")
}

// endpoint returns the database that the flags name.
func (d *databaseFlags) endpoint() (endpoint.Endpoint, error) {
	parsed, err := endpoint.Parse(d.address, d.tls)
	if err != nil {
		return parsed, fmt.Errorf("--endpoint (KINE_ENDPOINT): %w", err)
	}
	return parsed, nil
}

// destination is endpoint for a command that fills a store. It does not create the default file,
// since a service's endpoint is not in the operator's shell, and the data would go unnoticed to the wrong place.
func (d *databaseFlags) destination() (endpoint.Endpoint, error) {
	if _, err := os.Stat(endpoint.DefaultSQLitePath); d.address == "" && err != nil {
		return endpoint.Endpoint{}, errors.New("name the store with --endpoint or KINE_ENDPOINT, " +
			"as it is given to the running pawl-store")
	}
	return d.endpoint()
}

// options returns the connection settings, for endpoint.Endpoint.Open.
func (d *databaseFlags) options() endpoint.Options {
	limit := func(duration time.Duration) time.Duration {
		if duration <= 0 {
			return forever
		}
		return duration
	}
	return endpoint.Options{
		MaxConnections: max(0, int(d.maxConnections)), MaxLifetime: limit(d.maxLifetime), MaxIdleTime: limit(d.maxIdleTime),
	}
}

// open returns the database, which the caller closes. With readOnly, SQLite is neither locked nor created.
func (d *databaseFlags) open(ctx context.Context, where endpoint.Endpoint, readOnly bool) (backend.Backend, error) {
	options := d.options()
	options.ReadOnly = readOnly
	return where.Open(ctx, options)
}
