package cli

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/report"
)

func newConfirmCommand(cluster connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "confirm [KIND/]NAME TOKEN",
		Short: "Let all releases of a source be uninstalled",
		Long: `Let all releases of a source be uninstalled.

When every cluster leaves a ReleaseSet, every bundle a GitRepo or every chart a
k0s file, the cause is usually a slip. Pawl then uninstalls nothing, and the
status names this command with a token for that occasion alone.

It sets the annotation pawl.dev/confirm-removal. Objects that hold data are
still kept, unless the declaration consents to deleting them.`,
		Example:           "  pawl confirm -n edge releaseset/web 3f9c2a71be",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeNames(cluster.declarationsAndGenerators),
		RunE: func(cmd *cobra.Command, args []string) error {
			found, declared, err := findOne(cmd, cluster.declarationsAndGenerators, args[0])
			if err != nil {
				return err
			}
			return confirm(cmd, found.API, declared, args[1], output)
		},
	}
	output.addFlag(cmd)
	return cmd
}

func confirm(cmd *cobra.Command, api client.Client, declared report.Declaration, given string, output format) error {
	now, object, token := declared.Summary, declared.Object, generator.RemovalToken(given)
	changed := !token.ConfirmedOn(object)
	text := fullName(now) + " has that token already."
	if changed {
		if !asksFor(declared, token) {
			return fmt.Errorf("%s does not ask for the token %q; see what it waits for with: %s",
				fullName(now), token, suggestFor(cmd, now, "why"))
		}
		annotations := textPatch{v1alpha1.ConfirmRemovalAnnotation: new(string(token))}
		if err := mergePatch(cmd.Context(), api, object, annotations, nil); err != nil {
			return err
		}
		text = fmt.Sprintf("Confirmed the removal that %s waits for.", fullName(now))
	}
	return output.printOr(cmd, changeOf(now, changed), text)
}

// asksFor looks for the command in the whole object, since each kind has its own place for a message.
func asksFor(declared report.Declaration, token generator.RemovalToken) bool {
	text, err := json.Marshal(declared.Object)
	command := token.Command(declared.Kind, declared.Object)
	_, rest, found := bytes.Cut(text, []byte(command))
	// A further digit means that it is only the token's start.
	return err == nil && token != "" && found && !bytes.ContainsAny(rest[:1], "0123456789abcdef")
}
