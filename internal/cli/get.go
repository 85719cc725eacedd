package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
)

type getOptions struct {
	selection
	watch  bool
	output format
}

func newGetCommand(cluster connection) *cobra.Command {
	var options getOptions
	cmd := &cobra.Command{
		Use:   "get [[KIND/]NAME | releasesets]",
		Short: "Show where releases stand",
		Long: `Show where releases stand.

It lists every kind that the cluster has and you may read: release, helmrelease
(or hr), helmchart and chart. "releasesets" and "releaseset/NAME" show
ReleaseSets instead, without --watch.

With -o, a NAME gives one object, no NAME gives {"items": [...]}, and --watch
gives a stream of objects.`,
		ValidArgsFunction: completeName(cluster.declarations),
		Example: `  pawl get -A
  pawl get web -n apps -o json
  pawl get helmchart/traefik -n kube-system --watch
  pawl get releasesets -A`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return options.run(cmd, cluster, strings.Join(args, ""))
		},
	}
	options.addFlags(cmd)
	options.output.addFlag(cmd)
	cmd.Flags().BoolVarP(&options.watch, "watch", "w", false, "go on to print each change")
	return cmd
}

func (o *getOptions) run(cmd *cobra.Command, cluster connection, name string) error {
	setName, forSets := asksForSets(name)
	if forSets {
		name = setName
	}
	all, err := o.open(cluster.declarations, name != "")
	if err != nil {
		return err
	}
	if forSets {
		return o.showSets(cmd, all, name)
	}
	out := cmd.OutOrStdout()
	if name != "" && !o.watch {
		found, err := all.find(cmd.Context(), name)
		if err != nil {
			return err
		}
		if o.output != "" {
			return o.output.print(out, found.Summary)
		}
		return o.printer(out)(found.Summary)
	}
	if name != "" {
		if err := all.narrow(name); err != nil {
			return err
		}
	}
	found, err := all.list(cmd.Context())
	if err != nil {
		return err
	}
	summaries := make([]kinds.Summary, len(found))
	for i, declared := range found {
		summaries[i] = declared.Summary
	}
	switch {
	case o.watch:
		return all.follow(cmd.Context(), summaries, o.printer(out))
	case o.output != "":
		return o.output.print(out, listOf(summaries))
	case len(summaries) == 0 && o.everywhere:
		cmd.PrintErrln("No releases are declared.")
		return nil
	case len(summaries) == 0:
		cmd.PrintErrf("No releases are declared in namespace %s. Use -A to look in all.\n", all.scope.Namespace)
		return nil
	}
	return o.printer(out)(summaries...)
}

// printer returns a function that prints a stream of summaries, as a table whose columns stay aligned.
func (o *getOptions) printer(out io.Writer) func(...kinds.Summary) error {
	table := term.NewTable(out, term.For(out))
	if o.output == "" {
		o.header(table, "NAME", "STATE", "REVISION", "CHART", "AGE", "MESSAGE")
	}
	return func(summaries ...kinds.Summary) error {
		for _, s := range summaries {
			if o.output == "" {
				o.row(table, s.Namespace, shortName(s), s.State,
					fmt.Sprint(s.Revision), runningChart(s), age(s.Created.Time), remark(s))
				continue
			}
			if o.output == "yaml" {
				fmt.Fprintln(out, "---")
			}
			if err := o.output.print(out, s); err != nil {
				return err
			}
		}
		return table.Flush()
	}
}

// runningChart names the chart that is deployed, and one that has only been tried.
func runningChart(s kinds.Summary) string {
	deployed, tried := s.Running()
	name := chartName(deployed.Name, deployed.Version)
	switch {
	case tried == v1alpha1.ChartStatus{}:
		return name
	case tried.Name != deployed.Name:
		return fmt.Sprintf("%s (tried %s)", name, chartName(tried.Name, tried.Version))
	case tried.Version == deployed.Version && tried.Commit != deployed.Commit:
		return fmt.Sprintf("%s (tried commit %.7s)", name, tried.Commit)
	}
	return fmt.Sprintf("%s (tried %s)", name, tried.Version)
}

// remark adds to a message what the state does not show.
func remark(s kinds.Summary) string {
	if s.Unhealthy != "" {
		s.Message += " (unhealthy: " + s.Unhealthy + ")"
	}
	if s.Drifted {
		s.Message += " (drifted)"
	}
	if s.Suspended && s.State != kinds.StateSuspended {
		s.Message += " (suspended)"
	}
	return s.Message
}

func (o *getOptions) header(table *term.Table, headings ...string) {
	if o.everywhere {
		headings = append([]string{"NAMESPACE"}, headings...)
	}
	table.Header(headings...)
}

func (o *getOptions) row(table *term.Table, namespace, name string, state kinds.State, rest ...string) {
	cells := term.Cells(append([]string{namespace, name, string(state)}, rest...)...)
	cells[2].Color = stateColor(state)
	if !o.everywhere {
		cells = cells[1:]
	}
	table.Row(cells...)
}

// follow prints each change until ctx ends.
func (d *declarations) follow(ctx context.Context, initial []kinds.Summary, show func(...kinds.Summary) error) error {
	if err := show(initial...); err != nil {
		return err
	}
	shown := map[manifest.Key]kinds.Summary{}
	for _, s := range initial {
		shown[manifest.Key{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}] = s
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changes := d.watch(ctx)
	for {
		select {
		case <-ctx.Done():
			return nil
		case changed := <-changes:
			now := changed.latest()
			if now == shown[changed.Key()] {
				continue
			}
			shown[changed.Key()] = now
			if err := show(now); err != nil {
				return err
			}
		}
	}
}
