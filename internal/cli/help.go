package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func needsNames(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("give a NAME; list them with: pawl get -A")
	}
	return nil
}

func needsOneName(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("give one NAME or KIND/NAME, not %d words", len(args))
	}
	return needsNames(cmd, args)
}

// shortenHelp keeps kubectl's connection flags from burying a command's own.
func shortenHelp(root *cobra.Command) {
	const inherited = "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}"
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), inherited,
		"It also takes kubectl's connection flags, such as -n, --context and --kubeconfig.\n"+
			"{{.Root.CommandPath}} --help lists them.", 1))
}

// describeCompletion gives cobra's own command an example.
func describeCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // It has just been added.
	completion.GroupID, completion.Short = groupOperate, "Print a script that completes commands, flags and names in a shell"
	completion.Long = completion.Short + `.

It supports bash, zsh, fish and powershell. As a kubectl plugin, Pawl is
completed by kubectl's own script, through a link named kubectl_complete-pawl.`
	completion.Example = "  source <(pawl completion bash)\n  pawl completion zsh > \"${fpath[1]}/_pawl\"\n" +
		"  pawl completion fish | source"
}
