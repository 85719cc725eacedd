package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/cli/standalone"
	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release/prepare"
)

// planReport is one item of `pawl diff -o json`. It has either a preview or an error.
type planReport struct {
	subject
	*prepare.Preview
	Reason fault.Reason `json:"reason,omitempty"`
	Error  string       `json:"error,omitempty"`
}

func newDiffCommand(cluster connection) *cobra.Command {
	var paths, skip []string
	var output format
	var retry bool
	var options standalone.Options
	cmd := &cobra.Command{
		Use:   "diff ([KIND/]NAME | -f FILE)",
		Short: "Show what Pawl would do next, and change nothing",
		Long: `Show what Pawl would do next, and change nothing.

It renders the chart, has the API server try each object as a dry run, and lists
the changes, the deletions and the hooks that would run. Secrets are hidden.
An object that would go and holds data is listed as keep or as DELETE DATA.
With -f it needs no controller and no CRDs, and the chart may be local.

It exits with 0 if no operation would run, 3 if one would, and 1 if the plan
cannot be made or the API server refuses a part of it.

With -o json, each item has kind, namespace, name, releaseName, targetNamespace,
and either reason and error, or: action (None, Adopt, Install, Upgrade, Rollback,
Uninstall or Resume), why, revision, chart, currentChart, digest, needsApproval,
hooks, changes, data, refusals and warnings.`,
		Example:           "  pawl diff -f release.yaml\n  pawl diff web -n apps\n  kustomize build . | pawl diff -f - -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeName(cluster.declarations),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(paths) == 0) {
				return exitf(ExitUsage, "give either the name of a declaration in the cluster, or -f FILE")
			}
			if len(skip) > 0 && !retry {
				return exitf(ExitUsage, "--skip-hook needs --retry")
			}
			show := func(session *standalone.Session, all ...*standalone.Declaration) error {
				for _, declared := range all {
					if retry {
						declared.Intent.Retry, declared.Intent.SkipHooks = rand.Text(), skip
					}
				}
				return showPlans(cmd, session, all, output)
			}
			if len(args) == 1 {
				live, err := cluster.openLive(cmd, args[0], options)
				if err != nil {
					return err
				}
				defer live.session.Close()
				return show(live.session, live.Declaration)
			}
			files, err := cluster.readFiles(cmd, paths)
			if err != nil {
				return err
			}
			session, err := cluster.session(cmd, options)
			if err != nil {
				return err
			}
			defer session.Close()
			all, err := session.Declarations(cmd.Context(), files)
			if err != nil {
				return err
			}
			return show(session, all...)
		},
	}
	addFilesFlag(cmd, &paths)
	cmd.Flags().BoolVar(&retry, "retry", false,
		"show what a retry would do, after a failure, a rollback or a revision that was made by hand")
	cmd.Flags().StringSliceVar(&skip, "skip-hook", nil, "with --retry, pass over the hook with this `name`; repeatable")
	addTrustFlag(cmd, &options)
	output.addFlag(cmd)
	return cmd
}

// showPlans goes on past a declaration that has no plan, and ends with the command's exit code.
func showPlans(cmd *cobra.Command, session *standalone.Session, all []*standalone.Declaration, output format) error {
	var reports []planReport
	var problems []error
	var ending error
	for _, declared := range all {
		report := planReport{subject: subjectOf(declared)}
		var err error
		if report.Preview, err = session.Preview(cmd.Context(), declared); err != nil {
			report.Reason, report.Error = fault.ReasonOf(err), err.Error()
			reports, problems = append(reports, report), append(problems, fmt.Errorf("%s: %w", declared, err))
			continue
		}
		if report.Action != prepare.PlanNothing && report.Action != prepare.PlanAdopt {
			ending = exitWith(ExitFound)
		}
		for _, refusal := range report.Refusals {
			problems = append(problems, fmt.Errorf("%s would fail: %s", declared, refusal))
		}
		if reports = append(reports, report); output == "" {
			if len(reports) > 1 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			printPlan(cmd.OutOrStdout(), declared, report.Preview)
			printHowToApprove(cmd, declared, report.Preview)
		}
	}
	if output != "" {
		problems = append(problems, output.print(cmd.OutOrStdout(), listOf(reports)))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return ending
}

func printHowToApprove(cmd *cobra.Command, declared *standalone.Declaration, plan *prepare.Preview) {
	if !plan.NeedsApproval {
		return
	}
	// The plan of a retry exists only once the same retry is asked for. A command without the flag has none.
	retry, _ := cmd.Flags().GetBool("retry")
	var skipping []string
	for _, name := range declared.Intent.SkipHooks {
		skipping = append(skipping, "--skip-hook", name)
	}
	if !declared.InCluster {
		flags := []string{"--approve", string(plan.Digest)}
		if retry {
			flags = slices.Concat([]string{"--retry"}, skipping, flags)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "It needs approval: run pawl apply with", term.Line(strings.Join(flags, " ")))
		return
	}
	reference := strings.TrimPrefix(strings.ToLower(declared.Kind)+"/", "release/") + declared.Object.GetName()
	spell := func(verb string, more ...string) string {
		return suggest(cmd, append([]string{"pawl", verb, "-n", declared.Object.GetNamespace(), reference}, more...)...)
	}
	line := spell("approve", string(plan.Digest))
	if retry {
		line = spell("retry", skipping...) + " && " + line
	}
	fmt.Fprintln(cmd.OutOrStdout(), "It needs approval:", line)
}
