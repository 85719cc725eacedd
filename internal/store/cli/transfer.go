package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/transfer"
)

// transferCommands returns the commands that move data into and out of the database.
func transferCommands(db *databaseFlags) []*cobra.Command {
	return []*cobra.Command{newImportCommand(db), newExportCommand(db), newBackupCommand(db), newRestoreCommand(db)}
}

// peerFlags name the datastore at the other end of a move.
type peerFlags struct {
	flag, variable string
	address        string
	tls            endpoint.TLS
}

func (p *peerFlags) register(cmd *cobra.Command, usage string) {
	flags := cmd.Flags()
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

func databaseAt(where endpoint.Endpoint) transfer.Database {
	if where.Kind() == endpoint.SQLite {
		return transfer.SQLite{Path: where.SQLitePath()}
	}
	return transfer.PostgreSQL{URL: where.PostgresURL()}
}

// stoppedStore returns where the store is, once it has checked that nothing serves it.
func stoppedStore(cmd *cobra.Command, db *databaseFlags) (endpoint.Endpoint, error) {
	where, err := db.destination()
	if err != nil {
		return where, err
	}
	if err := transfer.CheckStopped(cmd.Context(), databaseAt(where)); err != nil {
		return where, fmt.Errorf("%s: %w", where, where.RedactError(err))
	}
	return where, nil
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
