package cli

import (
	"fmt"
	"strings"

	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/report/doctor"
)

// verdicts are in the order in which they are printed, with those that need a person nearest to the end.
var verdicts = []struct {
	doctor.Verdict
	label string
	color term.Color
}{
	{doctor.NoRevision, "no revision", term.Green},
	{doctor.NotServed, "not served", term.Dim},
	{doctor.NewRevision, "new revision", term.Yellow},
	{doctor.Uninstall, "uninstall", term.Yellow},
	{doctor.Unknown, "cannot tell", term.Yellow},
	{doctor.Refused, "refused", term.Red},
}

func describeTakeover(style term.Style, takeover *doctor.Takeover) string {
	var text strings.Builder
	var counts []string
	text.WriteString(style.Paint(term.Bold, "If Pawl took the place of Flux's helm-controller") + "\n")
	for _, verdict := range verdicts {
		count := 0
		for _, forecast := range takeover.HelmReleases {
			if forecast.Verdict != verdict.Verdict {
				continue
			}
			count++
			name := forecast.Subject.String()
			if forecast.Suspended {
				name += ", once it is resumed"
			}
			fmt.Fprintf(&text, "  %s  %s\n", style.Paint(verdict.color, fmt.Sprintf("%-12s", verdict.label)), term.Line(name))
			if forecast.Verdict != doctor.NoRevision {
				text.WriteString(paragraph("    ", forecast.Why+naming("changes", forecast.Changes)+naming("runs", forecast.Hooks)))
			}
			if forecast.Command != "" {
				fmt.Fprintf(&text, "      %s\n", style.Paint(term.Cyan, forecast.Command))
			}
		}
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%s: %d", verdict.label, count))
		}
	}
	text.WriteString(paragraph("  ", fmt.Sprintf("Of %s, %s. That holds for a Pawl from this command, with your --image:",
		counted(len(takeover.HelmReleases), "HelmRelease"), strings.Join(counts, ", "))))
	fmt.Fprintf(&text, "    %s\n\n", style.Paint(term.Cyan, takeover.Command))
	return text.String()
}

func naming(verb string, objects []manifest.Key) string {
	if len(objects) == 0 {
		return ""
	}
	names := make([]string, len(objects))
	for i, key := range objects {
		names[i] = key.String()
	}
	return "; it " + verb + " " + someOf(names, maxNamed)
}
