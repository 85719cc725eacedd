package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/controller"
	"pawl.dev/pawl/internal/kinds"
)

// setSummary is what `pawl get` says of a ReleaseSet. It holds no values, and programs rely on its JSON.
type setSummary struct {
	Namespace string                    `json:"namespace"`
	Name      string                    `json:"name"`
	State     kinds.State               `json:"state"`
	Status    v1alpha1.ReleaseSetStatus `json:"status"`

	message string
	created time.Time
}

// asksForSets reads "releasesets" and "releaseset/NAME".
func asksForSets(argument string) (name string, asks bool) {
	kind, name, hasName := strings.Cut(argument, "/")
	kind = strings.ToLower(kind)
	return name, kind == "releasesets" || (hasName && kind == "releaseset")
}

func (o *getOptions) showSets(cmd *cobra.Command, all *declarations, name string) error {
	if o.watch {
		return exitf(ExitUsage, "ReleaseSets cannot be watched here; use kubectl get releasesets --watch")
	}
	if name != "" {
		all.scope.FieldSelector = fields.OneTermEqualSelector("metadata.name", name)
	}
	var list v1alpha1.ReleaseSetList
	if err := all.API.List(cmd.Context(), &list, &all.scope); meta.IsNoMatchError(err) {
		return controller.ErrNoCRDs
	} else if err != nil {
		return err
	}
	sets := make([]setSummary, len(list.Items))
	for i, set := range list.Items {
		report := kinds.SummarizeConditions(set.Status.Conditions, set.Generation)
		if report.State == kinds.StateReady {
			report.Message = remark(report)
		}
		sets[i] = setSummary{set.Namespace, set.Name, report.State, set.Status, report.Message, set.CreationTimestamp.Time}
	}
	switch out := cmd.OutOrStdout(); {
	case name != "" && len(sets) == 0:
		return fmt.Errorf("there is no ReleaseSet %q in namespace %s; list what there is with: pawl get releasesets -A",
			name, all.scope.Namespace)
	case name != "" && o.output != "":
		return o.output.print(out, sets[0])
	case o.output != "":
		return o.output.print(out, listOf(sets))
	case len(sets) == 0:
		cmd.PrintErrln("No ReleaseSets were found.")
		return nil
	}
	table := term.NewTable(cmd.OutOrStdout(), term.For(cmd.OutOrStdout()))
	o.header(table, "NAME", "STATE", "READY", "UPDATED", "FAILED", "WAVE", "AGE", "MESSAGE")
	for _, s := range sets {
		o.row(table, s.Namespace, s.Name, s.State, fmt.Sprintf("%d/%d", s.Status.Ready, s.Status.Desired),
			fmt.Sprint(s.Status.Updated), fmt.Sprint(s.Status.Failed), cmp.Or(s.Status.Wave, "-"), age(s.created), s.message)
	}
	return table.Flush()
}
