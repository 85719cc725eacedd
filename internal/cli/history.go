package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report"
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
		ValidArgsFunction: completeName(cluster.declarations),
		RunE: func(cmd *cobra.Command, args []string) error {
			found, declared, err := findOne(cmd, cluster.declarations, args[0])
			if err != nil {
				return err
			}
			release, err := found.Open(cmd.Context(), declared)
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
				cmd.PrintErrf("%s has no revision. Find out why with: %s\n",
					fullName(release.Summary), suggestFor(cmd, release.Summary, "why"))
				return nil
			}
			return printHistory(cmd, revisions)
		},
	}
	output.addFlag(cmd)
	return cmd
}

func printHistory(cmd *cobra.Command, revisions []report.Revision) error {
	page := &whyPage{cmd: cmd, style: term.For(cmd.OutOrStdout())}
	table := term.NewTable(cmd.OutOrStdout(), page.style)
	table.Header("REVISION", "STATUS", "CHART", "AGE", "WHY", "CAUSE")
	for _, r := range revisions {
		cause := r.Cause
		if len(r.Changes) > 0 {
			cause += " (" + changedPaths(r.Changes, maxNamed) + ")"
		}
		if r.Failure != nil {
			cause += "; " + r.Failure.Message
		} else if r.Status == records.Failed {
			cause += "; " + r.Description
		}
		cells := term.Cells(fmt.Sprint(r.Revision), string(r.Status), chartName(r.Chart.Name, r.Chart.Version), age(r.Started),
			cmp.Or(r.Why, "-"), cause)
		cells[1].Color = statusColor(r.Status)
		table.Row(cells...)
		if r.Evidence != nil {
			page.section(term.Red, "Revision %d was blocked by %s", r.Revision, r.Evidence.Object)
			page.evidence(*r.Evidence)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(cmd.OutOrStdout(), page.String())
	return err
}

func changedPaths(changes []report.ValueChange, limit int) string {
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
