package flux

import (
	"fmt"
	"slices"
	"testing"

	"pawl.dev/pawl/internal/release"
)

func TestCorrectedDriftIsAnErrorForAlertsOnce(t *testing.T) {
	const (
		history   = "}, status: {history: [{namespace: apps, name: web, version: 12, chartVersion: 1.0.0}], "
		detected  = "DriftDetected true 1.0.0 Cluster state of release apps/web.v12 has drifted from the desired state:\nthe edit"
		corrected = "DriftCorrected false 1.0.0 Cluster state of release apps/web.v12 has been corrected:\nthe edit"
	)
	outcome := release.Outcome{Events: []release.Event{{Reason: release.EventDriftCorrected, Message: "the edit"}}}
	for conditions, want := range map[string][]string{"": {detected, corrected}, `{type: Drifted, status: "True"}`: {corrected}} {
		before, after := declaredWith(t, history+"conditions: ["+conditions+"]"), declaredWith(t, history)
		var got []string
		for _, event := range (&FrontEnd{}).Narrate(before, after, outcome) {
			revision := metadataOf(after, event)["helm.toolkit.fluxcd.io/revision"]
			got = append(got, fmt.Sprintf("%s %t %s %s", event.Reason, event.Warning, revision, event.Message))
		}
		if !slices.Equal(got, want) {
			t.Errorf("after [%s]: got %q, want %q", conditions, got, want)
		}
	}
}
