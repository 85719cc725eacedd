// Package cli holds the commands of the pawl-store binary.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/version"
)

// Run runs the command that args name, and returns its exit code. environ is as os.Environ gives it.
func Run(ctx context.Context, args, environ []string, stdout, stderr io.Writer) int {
	env := newEnvironment(environ)
	flags := &serveFlags{}
	root := newRootCommand(flags, env)
	root.SetArgs(withDoubleDashes(args, root.LocalFlags()))
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	message := hideCredentials(err.Error(), slices.Concat(args, slices.Collect(maps.Values(env))))
	if flags.log.format == jsonFormat {
		flags.log.logger(stderr).Error(message)
	} else {
		fmt.Fprintln(stderr, "pawl-store:", message)
	}
	return 1
}

func newRootCommand(flags *serveFlags, env environment) *cobra.Command {
	root := &cobra.Command{
		Use:   "pawl-store",
		Short: "Serve the etcd API that Kubernetes uses from SQLite, PostgreSQL or MySQL",
		Long: "Serve the etcd API that Kubernetes uses from SQLite, PostgreSQL or MySQL, in kine's place.\n\n" +
			"Each flag can also be set by a variable: --listen-address by KINE_LISTEN_ADDRESS, and so on. The flag wins.",
		Version: versionLine(),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q; a database goes after --endpoint; see pawl-store --help", args[0])
			}
			return nil
		},
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.HasParent() {
				return env.apply(cmd.InheritedFlags())
			}
			return env.apply(cmd.Flags())
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := flags.log.logger(cmd.ErrOrStderr())
			settings, err := flags.settings()
			if err = cmp.Or(err, checkSchedule(cmd.Flags(), env, settings.backups)); err != nil {
				return err
			}
			reportIgnored(log, cmd.Flags(), env, settings)
			return serve(cmd.Context(), settings, log)
		},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags.database.register(root.PersistentFlags())
	flags.register(root.Flags())
	db := &flags.database
	root.AddCommand(newVersionCommand(), newImportCommand(db), newExportCommand(db),
		newBackupCommand(db), newVerifyCommand(), newRestoreCommand(db))
	return root
}

// withDoubleDashes turns -endpoint into --endpoint, since kine takes either.
func withDoubleDashes(args []string, flags *pflag.FlagSet) []string {
	result := make([]string, len(args))
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(name, "-") && flags.Lookup(name[1:]) != nil {
			arg = "-" + arg
		}
		result[i] = arg
	}
	return result
}

// hideCredentials removes from a message each input that may hold a password.
// An endpoint given in the wrong place is quoted by code that does not know what it is.
func hideCredentials(message string, inputs []string) string {
	for _, input := range inputs {
		if name, value, found := strings.Cut(input, "="); found && strings.HasPrefix(name, "-") && !strings.Contains(name, ":") {
			input = value
		}
		beforeAt := input[:max(0, strings.LastIndex(input, "@"))]
		if strings.Contains(beforeAt, ":") || strings.Contains(input, "password=") {
			const hidden = "[hidden]"
			quoted := strconv.Quote(input)
			message = strings.NewReplacer(input, hidden, quoted[1:len(quoted)-1], hidden).Replace(message)
		}
	}
	return message
}

func versionLine() string {
	info := version.Get()
	return fmt.Sprintf("pawl-store %s (schema %d, %s, %s)", info.Version, backend.SchemaVersion, info.Go, info.Platform)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of pawl-store, and of the schema that it uses",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}
