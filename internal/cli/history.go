package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report/inspect"
)

func newHistoryCommand(cluster connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "history [KIND/]NAME",
		Short: "List a release's revisions, and what caused each",
		Long: `List a release's revisions, and what caused each.

It reads Helm's records with your own rights, and needs no controller. It names
the values that changed, and never shows one. With -o, each revision under
"items" also has its steps and hooks.`,
		Example:           "  pawl history web -n apps\n  pawl history helmchart/traefik -n kube-system -o json",
		Args:              needsOneName,
		ValidArgsFunction: cluster.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			release, err := cluster.release(cmd, args[0])
			if err != nil {
				return err
			}
			revisions, err := release.Revisions(cmd.Context())
			switch {
			case err != nil:
				return err
			case output != "":
				return output.print(cmd.OutOrStdout(), listOf(revisions))
			case len(revisions) == 0:
				cmd.PrintErrf("%s has no revision. Find out why with: %s\n", fullName(release.Summary), suggestFor(cmd, release.Summary, "why"))
				return nil
			}
			return printHistory(cmd.OutOrStdout(), revisions)
		},
	}
	output.addFlag(cmd)
	return cmd
}

func (c connection) release(cmd *cobra.Command, reference string) (*inspect.Release, error) {
	all, err := c.declarations()
	if err != nil {
		return nil, err
	}
	front, object, err := all.one(cmd.Context(), reference)
	if err != nil {
		return nil, err
	}
	inspector, err := c.inspector()
	if err != nil {
		return nil, err
	}
	return inspector.Open(cmd.Context(), front, object)
}

func printHistory(out io.Writer, revisions []inspect.Revision) error {
	table := term.NewTable(out, term.For(out))
	table.Header("REVISION", "STATUS", "CHART", "AGE", "CAUSE")
	for _, revision := range revisions {
		cause := revision.Cause
		if len(revision.Changes) > 0 {
			cause += " (" + changedPaths(revision.Changes, maxNamed) + ")"
		}
		if revision.Failure != nil {
			cause += "; " + revision.Failure.Message
		} else if revision.Status == records.Failed {
			cause += "; " + revision.Description
		}
		table.Row(term.Cell{Text: fmt.Sprint(revision.Revision)}, term.Cell{Text: string(revision.Status), Color: statusColor(revision.Status)},
			term.Cell{Text: chartName(revision.Chart.Name, revision.Chart.Version)}, term.Cell{Text: age(revision.Started)}, term.Cell{Text: cause})
	}
	return table.Flush()
}

func changedPaths(changes []inspect.ValueChange, limit int) string {
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path + " " + change.Action
	}
	return someOf(paths, limit)
}

func statusColor(status records.Status) term.Color {
	switch status {
	case records.Deployed:
		return term.Green
	case records.Failed:
		return term.Red
	case records.Superseded, records.Uninstalled:
		return term.Dim
	}
	return term.Yellow
}
