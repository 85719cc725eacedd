package doctor

import (
	"fmt"
	"strings"

	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/report/survey"
)

// OtherWriter is the check for another controller that acts on what Pawl is to serve.
const OtherWriter Check = "other-writer"

// checkOtherWriter goes by Pawl's own report, since the other controller is no fault where Pawl does not run.
func (e *examination) checkOtherWriter(declaration *survey.Declaration, report *Report) {
	if declaration.Reason != string(release.ReasonOtherWriter) {
		return
	}
	report.add(Finding{
		OtherWriter, declaration.Key(),
		fmt.Sprintf("Pawl leaves release %s alone: %s.", declaration.Release(), declaration.Message),
		"Leave it to one controller, as that says. Pawl carries on by itself once the other has let go.",
		[]string{e.Spell("pawl", "why", strings.ToLower(declaration.Kind)+"/"+declaration.Name, "-n", declaration.Namespace)},
	})
}
