package cli

import (
	"io"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/cli/term"
)

func newWhyCommand(cluster connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "why [KIND/]NAME",
		Short: "Explain what Pawl is doing or waiting for, and what helps",
		Long: `Explain what Pawl is doing or waiting for, and what helps.

It shows which input caused the last revision, the hook or object in the way
with its events and the end of its log, and the commands to run next. For a
ReleaseSet, GitRepo or HelmOp it shows which clusters lag, and why.

It only reads, with your own rights, and needs no controller. What it may not
read, it says. It exits with 0 whatever the state; pawl wait tests that.`,
		Example: `  pawl why web -n apps
  pawl why helmchart/traefik -n kube-system
  pawl why releaseset/web -n edge -o json`,
		Args:              needsOneName,
		ValidArgsFunction: completeName(cluster.declarationsAndGenerators),
		RunE: func(cmd *cobra.Command, args []string) error {
			found, declared, err := findOne(cmd, cluster.declarationsAndGenerators, args[0])
			if err != nil {
				return err
			}
			explanation, out := found.Explain(cmd.Context(), declared), cmd.OutOrStdout()
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if output != "" {
				return output.print(out, explanation)
			}
			page := &whyPage{cmd: cmd, style: term.For(out)}
			page.explain(explanation)
			_, err = io.WriteString(out, page.String())
			return err
		},
	}
	output.addFlag(cmd)
	return cmd
}
