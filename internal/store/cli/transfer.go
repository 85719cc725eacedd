package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/transfer"
)

// optionsOf returns the options of a command that moves data, all of which have --overwrite.
func optionsOf(cmd *cobra.Command) transfer.Options {
	overwrite, _ := cmd.Flags().GetBool("overwrite") // It fails only for a flag that is missing.
	return transfer.Options{Overwrite: overwrite, Progress: progressOf(cmd)}
}

// peerFlags name the datastore at the other end of a move.
type peerFlags struct {
	flag, variable string
	address        string
	tls            endpoint.TLS
}

func (p *peerFlags) register(cmd *cobra.Command, usage string) {
	flags := cmd.Flags()
	p.tls.FlagPrefix = p.flag + "-"
	flags.StringVar(&p.address, p.flag, "", usage+"; or set "+p.variable+", which keeps a password out of the process list")
	flags.StringVar(&p.tls.CAFile, p.flag+"-ca-file", "", "authority that signed the certificate of --"+p.flag)
	flags.StringVar(&p.tls.CertFile, p.flag+"-cert-file", "", "certificate to show to --"+p.flag)
	flags.StringVar(&p.tls.KeyFile, p.flag+"-key-file", "", "key of --"+p.flag+"-cert-file")
}

// text returns the address, from the flag or else the variable. There is no default.
func (p *peerFlags) text() (string, error) {
	for _, text := range []string{p.address, os.Getenv(p.variable)} {
		if text = endpoint.Trim(text); text != "" {
			return text, nil
		}
	}
	return "", fmt.Errorf("give --%s ENDPOINT, or set %s", p.flag, p.variable)
}

func (p *peerFlags) invalid(err error) error {
	return fmt.Errorf("--%s (%s): %w", p.flag, p.variable, err)
}

// noArguments does not quote what it finds, which is likely an endpoint.
func (p *peerFlags) noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; the other datastore goes after --%s", cmd.Name(), p.flag)
	}
	return nil
}

func databaseAt(where endpoint.Endpoint) (transfer.Database, error) {
	switch where.Kind() {
	case endpoint.SQLite:
		return transfer.SQLite{Path: where.SQLitePath()}, nil
	case endpoint.MySQL:
		config, err := where.MySQLConfig()
		return transfer.MySQL{Config: config}, err
	default:
		return transfer.PostgreSQL{URL: where.PostgresURL()}, nil
	}
}

// parseDatabase reads the address of a database of kine's.
func (p *peerFlags) parseDatabase(text string) (where endpoint.Endpoint, db transfer.Database, err error) {
	if where, err = endpoint.Parse(text, p.tls); err == nil {
		db, err = databaseAt(where)
	}
	if err != nil {
		return where, nil, p.invalid(err)
	}
	return where, db, nil
}

// openStopped opens the store, and says where it is, once it has checked that nothing serves it.
func openStopped(ctx context.Context, db *databaseFlags, readOnly bool) (backend.Backend, endpoint.Endpoint, error) {
	where, err := db.destination()
	if err != nil {
		return nil, where, err
	}
	direct, err := databaseAt(where)
	if err == nil {
		err = transfer.CheckStopped(ctx, direct)
	}
	if err != nil {
		return nil, where, fmt.Errorf("%s: %w", where, where.RedactError(err))
	}
	store, err := db.open(ctx, where, readOnly)
	return store, where, err
}

func progressOf(cmd *cobra.Command) transfer.Progress {
	out := cmd.ErrOrStderr()
	return transfer.Progress{Out: out, Terminal: isTerminal(out) && os.Getenv("TERM") != "dumb"}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func describe(summary transfer.Summary) string {
	return fmt.Sprintf("%d keys (%.1f MiB) and %d leases", summary.Keys, float64(summary.Bytes)/(1<<20), summary.Leases)
}
