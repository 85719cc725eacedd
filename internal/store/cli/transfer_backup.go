package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/private"
	"pawl.dev/pawl/internal/store/sqlite"
	"pawl.dev/pawl/internal/store/transfer"
)

// standardStream is the file name that means standard input or output.
const standardStream = "-"

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes one file name, and the database goes after --endpoint; see %s --help",
			cmd.Name(), cmd.CommandPath())
	}
	return nil
}

func newBackupCommand(db *databaseFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the store, which may be running, to a file",
		Long: "Write the store at --endpoint, as of one moment, to FILE, or to standard output if FILE is -.\n\n" +
			"The store may be running. The file holds the cluster's Secrets, and only its owner can read it. " +
			"It appears only once it is whole, and is compressed if its name ends in .gz.",
		Example: "  pawl-store backup /var/backups/store.backup.gz --overwrite",
		Args:    oneFile,
		RunE:    func(cmd *cobra.Command, args []string) error { return runBackup(cmd, args[0], db) },
	}
	cmd.Flags().Bool("overwrite", false, "replace FILE, once the new backup is whole")
	cmd.Flags().Bool("compress", false, "compress with gzip whatever FILE is called, and on standard output")
	return cmd
}

func runBackup(cmd *cobra.Command, path string, db *databaseFlags) error {
	where, err := db.endpoint()
	switch {
	case err != nil:
		return err
	case path == standardStream && isTerminal(cmd.OutOrStdout()):
		return errors.New("a backup is binary; redirect standard output, or name a file")
	case path != standardStream && isPartOf(path, where.SQLitePath()):
		return fmt.Errorf("%s belongs to the database itself; name another file", path)
	}
	store, err := db.open(cmd.Context(), where, true)
	if err != nil {
		return err
	}
	defer store.Close()
	var summary transfer.Summary
	report, options := cmd.OutOrStdout(), optionsOf(cmd)
	options.Compress, _ = cmd.Flags().GetBool("compress") // It fails only for a flag that is missing.
	if path == standardStream {
		report = cmd.ErrOrStderr()
		summary, err = backupToStream(cmd, store, options)
	} else {
		summary, err = transfer.BackupToFile(cmd.Context(), store, path, options)
	}
	if err != nil {
		return fmt.Errorf("back up %s: %w", where, err)
	}
	fmt.Fprintf(report, "Backed up %s at revision %d.\n", describe(summary), summary.Revision)
	return nil
}

// backupToStream first closes to other users a file that the shell has opened for it.
func backupToStream(cmd *cobra.Command, store backend.Backend, options transfer.Options) (transfer.Summary, error) {
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		if err := private.File(file); err != nil {
			return transfer.Summary{}, err
		}
	}
	return transfer.BackupToStream(cmd.Context(), store, cmd.OutOrStdout(), options)
}

// isPartOf reports whether path is one of the files of a SQLite database.
func isPartOf(path, database string) bool {
	target, err := os.Stat(path)
	if err != nil || database == "" {
		return false
	}
	for _, name := range sqlite.Files(database) {
		if part, err := os.Stat(name); err == nil && os.SameFile(target, part) {
			return true
		}
	}
	return false
}

func newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify FILE",
		Short: "Check a backup without restoring it",
		Long: "Read the whole backup in FILE, or on standard input if FILE is -, and make every check that restore does.\n\n" +
			"No database is opened. The exit code is 1 if the backup cannot be restored.",
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error { return runVerify(cmd, args[0]) },
	}
}

func runVerify(cmd *cobra.Command, path string) error {
	name, in := "standard input", cmd.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name, in = path, file
	}
	summary, made, err := transfer.CheckBackup(cmd.Context(), in, progressOf(cmd))
	if err != nil {
		return fmt.Errorf("%s cannot be restored: %w", name, err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "The backup is whole. It was made at %s, and holds %s at revision %d.\n",
		made.UTC().Format(time.RFC3339), describe(summary), summary.Revision)
	return nil
}

func newRestoreCommand(db *databaseFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the store by a backup",
		Long: "Replace the store at --endpoint by the backup in FILE, or on standard input if FILE is -.\n\n" +
			"The backup may come from either kind of database, and be compressed with gzip. " +
			"A damaged one changes nothing. Afterwards every client lists again.",
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error { return runRestore(cmd, args[0], db) },
	}
	cmd.Flags().Bool("overwrite", false, "replace a store that has been written to")
	return cmd
}

func runRestore(cmd *cobra.Command, path string, db *databaseFlags) error {
	where, err := db.destination()
	if err != nil {
		return err
	}
	name, in := "standard input", io.NopCloser(cmd.InOrStdin())
	if path != standardStream {
		name = path
		if in, err = openBackup(cmd, path); err != nil {
			return fmt.Errorf("cannot restore %s: %w", name, err)
		}
	}
	defer in.Close()
	store, err := db.open(cmd.Context(), where, false)
	if err != nil {
		return err
	}
	defer store.Close()
	summary, err := transfer.Restore(cmd.Context(), store, in, optionsOf(cmd))
	if err != nil {
		return fmt.Errorf("restore %s into %s: %w", name, where, err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Restored %s. %s is at revision %d.\n", describe(summary), where, summary.Revision)
	return nil
}

// openBackup checks a file that can be read twice, so that a bad one neither creates a database nor holds up a running store.
func openBackup(cmd *cobra.Command, path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
		_, _, err = transfer.CheckBackup(cmd.Context(), io.NewSectionReader(file, 0, info.Size()), progressOf(cmd))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
