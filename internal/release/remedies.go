package release

import (
	"fmt"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// RetryCommand returns the command that asks for another try.
func (i Identity) RetryCommand() string {
	if i.InFile() {
		return "pawl apply -f FILE --retry"
	}
	return "pawl retry " + i.Arguments()
}

// Arguments name the declaration on a command line.
func (i Identity) Arguments() string {
	if i.Owner.Kind != "Release" {
		return fmt.Sprintf("-n %s %s/%s", i.Owner.Namespace, strings.ToLower(i.Owner.Kind), i.Name)
	}
	return fmt.Sprintf("-n %s %s", i.Owner.Namespace, i.Name)
}

// AnnotateCommand says how to give the declaration an annotation.
func (i Identity) AnnotateCommand(name, value string) string {
	if i.InFile() {
		return fmt.Sprintf("give the declaration in the file the annotation %s: %s", name, value)
	}
	return fmt.Sprintf("run: kubectl annotate --overwrite -n %s %s %s %s=%s", i.Owner.Namespace, i.Resource, i.Name, name, value)
}

// ExplainForeignCRDs tells of the CRDs that an operation has left to their owners.
func (s *Spec) ExplainForeignCRDs(names []string) string {
	advice := "apply the chart's copy by hand"
	if policy := s.PolicyFor(records.Upgrade); policy.CRDs == v1alpha1.CRDsCreateAndUpdate && !policy.Options.TakeOwnership {
		advice = remedy.TakeOwnership
	}
	return fmt.Sprintf("CRD %s differs from the chart's copy and is not this release's, so it is left alone; to replace it, %s",
		Listed(names, ", "), advice)
}

// Listed joins the first few of texts, and counts the rest.
func Listed(texts []string, separator string) string {
	const most = 3
	if len(texts) > most {
		texts = append(texts[:most:most], fmt.Sprintf("and %d more", len(texts)-most))
	}
	return strings.Join(texts, separator)
}
