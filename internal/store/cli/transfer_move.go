package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/transfer"
)

func newImportCommand(db *databaseFlags) *cobra.Command {
	from := peerFlags{flag: "from", variable: "PAWL_STORE_IMPORT_FROM"}
	cmd := &cobra.Command{
		Use:   "import --from ENDPOINT",
		Short: "Copy a kine database or a running etcd into the store, keeping revisions",
		Long: "Copy the live keys of a kine database or a running etcd into the store at --endpoint, keeping their revisions, " +
			"and verify the copy.\n\nStop the API servers, and kine, first. " +
			"kine's table is never changed, and the store may be in the same database. An interrupted import can be run again.",
		Example: "  pawl-store import --from sqlite:///var/lib/rancher/k3s/server/db/state.db " +
			"--endpoint sqlite:///var/lib/pawl-store/state.db",
		Args: from.noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return runImport(cmd, &from, db) },
	}
	from.register(cmd, "kine's sqlite://, postgres:// or mysql:// endpoint, or etcd's http://, https://, unix:// or unixs:// URLs")
	cmd.Flags().Bool("overwrite", false, "replace a store that has been written to")
	return cmd
}

func runImport(cmd *cobra.Command, from *peerFlags, db *databaseFlags) error {
	source, name, err := openSource(cmd, from)
	if err != nil {
		return err
	}
	defer source.Close()
	store, where, err := openStopped(cmd.Context(), db, false)
	if err != nil {
		return err
	}
	defer store.Close()
	summary, err := transfer.Import(cmd.Context(), source, store, optionsOf(cmd))
	if err != nil {
		return fmt.Errorf("import %s into %s: %w", name, where, err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Imported and verified %s. %s is at revision %d.\n",
		describe(summary), where, summary.Revision)
	return nil
}

// openSource also returns a name for the source that is safe to print.
func openSource(cmd *cobra.Command, from *peerFlags) (source transfer.Source, name string, err error) {
	text, err := from.text()
	if err != nil {
		return nil, "", err
	}
	if isEtcd(text) {
		var etcd transfer.Etcd
		if etcd, err = parseEtcd(text, from.tls); err != nil {
			return nil, "", from.invalid(err)
		}
		name = etcd.Endpoints[0]
		source, err = transfer.OpenEtcd(cmd.Context(), etcd, progressOf(cmd))
	} else {
		var where endpoint.Endpoint
		var kine transfer.Database
		if where, kine, err = from.parseDatabase(text); err != nil {
			return nil, "", err
		}
		name = where.String()
		source, err = transfer.OpenKine(cmd.Context(), kine)
		err = where.RedactError(err)
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot import %s: %w", name, err)
	}
	return source, name, nil
}

func newExportCommand(db *databaseFlags) *cobra.Command {
	to := peerFlags{flag: "to", variable: "PAWL_STORE_EXPORT_TO"}
	cmd := &cobra.Command{
		Use:   "export --to ENDPOINT",
		Short: "Copy the store into a database for kine, keeping revisions",
		Long: "Copy the live keys of the store at --endpoint into a table that kine can serve, keeping their revisions, " +
			"and verify the copy.\n\nStop the API servers, and pawl-store, first. The store is not changed.",
		Args: to.noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return runExport(cmd, &to, db) },
	}
	to.register(cmd, "the sqlite://, postgres:// or mysql:// endpoint that kine will use")
	cmd.Flags().Bool("overwrite", false, "replace a table kine that has rows")
	return cmd
}

func runExport(cmd *cobra.Command, to *peerFlags, db *databaseFlags) error {
	text, err := to.text()
	if err != nil {
		return err
	}
	target, kine, err := to.parseDatabase(text)
	if err != nil {
		return err
	}
	store, where, err := openStopped(cmd.Context(), db, true)
	if err != nil {
		return err
	}
	defer store.Close()
	summary, err := transfer.Export(cmd.Context(), store, kine, optionsOf(cmd))
	if err != nil {
		return fmt.Errorf("export %s to %s: %w", where, target, target.RedactError(err))
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Exported and verified %s. %s is at revision %d.\n",
		describe(summary), target, summary.Revision)
	if summary.Renumbered > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "%d keys got new revisions, "+
			"since each shared one with another key and kine cannot store that.\n", summary.Renumbered)
	}
	return nil
}
