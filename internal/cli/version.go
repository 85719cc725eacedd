package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/version"
)

func newVersionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of Pawl, and of the Helm library in it",
		Example: "  pawl version\n  pawl version -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := version.Get()
			line := fmt.Sprintf("pawl %s (Helm %s, %s, %s)", info.Version, info.Helm, info.Go, info.Platform)
			return output.printOr(cmd, info, line)
		},
	}
	output.addFlag(cmd)
	return cmd
}
