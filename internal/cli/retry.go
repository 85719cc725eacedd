package cli

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/report"
)

func newRetryCommand(cluster connection) *cobra.Command {
	var skip []string
	var output format
	cmd := &cobra.Command{
		Use:   "retry [KIND/]NAME",
		Short: "Try a failed or stalled operation again",
		Long: `Try a failed or stalled operation again.

A failed install or upgrade is tried as a new revision. An operation that waits
for a person, on a hook whose outcome is unknown or a failed pre-delete hook,
goes on in the same revision and runs that hook again. One that only timed out
gets more time instead.

A release that fails before it has a revision is tried at once. A revision that
a person made is upgraded to the declaration. A drifted release is compared
again, and the backoff of its repair ends. One that is Ready is left alone.

--skip-hook also ends the wait for a hook that still runs, and leaves it running.`,
		Example:           "  pawl retry web -n apps\n  pawl retry web -n apps --skip-hook web-migrate",
		Args:              needsOneName,
		ValidArgsFunction: completeName(cluster.declarations),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range skip {
				if name == "" || strings.ContainsAny(name, "/ ") {
					return exitf(ExitUsage, "--skip-hook %q: give only the hook's name, as in web-migrate", name)
				}
			}
			found, declared, err := findOne(cmd, cluster.declarations, args[0])
			if err != nil {
				return err
			}
			return retry(cmd, found.API, declared, skip, output)
		},
	}
	cmd.Flags().StringSliceVar(&skip, "skip-hook", nil, "pass over the hook with this `name` in this retry only; repeatable")
	output.addFlag(cmd)
	return cmd
}

func retry(cmd *cobra.Command, api client.Writer, declared report.Declaration, skip []string, output format) error {
	if err := checkObeyed(cmd, declared); err != nil {
		return err
	}
	now := declared.Summary
	asks := !now.Ready || now.Drifted
	text := fmt.Sprintf("%s is Ready, so there is nothing to retry. For one more upgrade, change its %s annotation.",
		fullName(now), v1alpha1.ForceAnnotation)
	if asks {
		if err := mergePatch(cmd.Context(), api, declared.Object, retryAnnotations(skip), nil); err != nil {
			return err
		}
		text = fmt.Sprintf("Asked for a retry of %s. Follow it with: %s", fullName(now), suggestFor(cmd, now, "wait"))
		if declared.Deleting() {
			text += " --for=deleted"
		}
		if now.Suspended {
			text = fmt.Sprintf("Asked for a retry of %s, which is suspended. Let it start with: %s",
				fullName(now), suggestFor(cmd, now, "resume"))
		}
	}
	return output.printOr(cmd, changeOf(now, asks), text)
}

func retryAnnotations(skip []string) textPatch {
	token := time.Now().UTC().Format("20060102T150405Z") + "-" + rand.Text()[:6]
	annotations := textPatch{v1alpha1.RetryAnnotation: &token, v1alpha1.SkipHookAnnotation: nil}
	if len(skip) > 0 {
		annotations[v1alpha1.SkipHookAnnotation] = new(token + "/" + strings.Join(skip, ","))
	}
	return annotations
}
