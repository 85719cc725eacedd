package doctor

import (
	"fmt"
	"strings"

	"pawl.dev/pawl/internal/engine"
)

// BuiltInController is the check for a Helm controller of k3s, RKE2 or k0s that runs beside Pawl.
const BuiltInController Check = "built-in-controller"

// checkBuiltIn goes by Pawl's own reports, since that controller is no fault where Pawl does not serve its kind.
func (e *examination) checkBuiltIn(report *Report) {
	for _, declaration := range e.Declarations {
		ofDistribution := declaration.Kind == helmChartKind.Kind || declaration.Kind == "Chart"
		inScope := e.covers(declaration.Namespace) || e.covers(declaration.TargetNamespace)
		if !ofDistribution || !inScope || declaration.Reason != string(engine.ReasonOtherWriter) {
			continue
		}
		report.add(Finding{
			BuiltInController, declaration.Key(),
			fmt.Sprintf("Pawl leaves release %s alone: %s.", declaration.Release(), declaration.Message),
			"Leave it to one controller, as that says. Pawl carries on by itself once the other has let go.",
			[]string{e.Spell("pawl", "get", strings.ToLower(declaration.Kind)+"/"+declaration.Name, "-n", declaration.Namespace)},
		})
	}
}
