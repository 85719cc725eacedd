package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// newReferenceCommand is in the binary so that making docs/reference/cli.md costs no second link.
func newReferenceCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "reference",
		Short:   "Print the help of every command as Markdown",
		Example: "  pawl reference > docs/reference/cli.md",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), reference(cmd.Root()))
			return err
		},
	}
}

func reference(root *cobra.Command) string {
	var index, pages strings.Builder
	for _, group := range root.Groups() {
		for _, cmd := range root.Commands() {
			if cmd.GroupID != group.ID || !cmd.IsAvailableCommand() {
				continue
			}
			fmt.Fprintf(&index, "| [%s](#%[1]s) | %s |\n", cmd.Name(), cmd.Short)
			description := cmd.Long
			if description == "" {
				description = cmd.Short + "."
			}
			fmt.Fprintf(&pages, "\n## %s\n\n```text\n%s\n\nUsage:\n  %s\n\nExamples:\n%s\n```\n%s",
				cmd.Name(), description, cmd.UseLine(), cmd.Example, flagTable(cmd.LocalFlags()))
		}
	}
	return "<!-- Generated from internal/cli by `make generate`. Do not edit. -->\n\n# Command reference\n\n" +
		"[The pawl command](output.md) has the common tasks, the exit codes and the JSON.\n\n| Command | Purpose |\n|---|---|\n" +
		index.String() + pages.String() + "\n## Connection flags\n\nEvery command takes these, as kubectl does.\n" +
		flagTable(root.PersistentFlags())
}

func flagTable(flags *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + argument)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		inCell := strings.NewReplacer("|", `\|`, "\n", " ").Replace
		usage = strings.ReplaceAll(usage, "<", "&lt;")
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", inCell(name), inCell(defaultOf(flag)), inCell(usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n|---|---|---|\n" + rows.String()
}

func defaultOf(flag *pflag.Flag) string {
	if slices.Contains([]string{"", "false", "[]"}, flag.DefValue) {
		return ""
	}
	return "`" + strings.Trim(flag.DefValue, "[]") + "`"
}
