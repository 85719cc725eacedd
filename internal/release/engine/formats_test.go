package engine

import (
	"testing"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
)

// A change to these digests would upgrade every release of every user.
func TestDigestsOfFormat1NeverChange(t *testing.T) {
	if got := sourceDigest(source.Ref{Repo: "oci://charts.example/", Name: "web", Version: "1.x", PlainHTTP: true}); got != "f2e3bad5cea445e25654563d602994957d9004fd" {
		t.Errorf("source digest: %s", got)
	}
	parsed, err := values.Parse([]byte("{z: [1, 2.5, 1000000, null], a: {b: '<é>', c: true}}"))
	if err != nil {
		t.Fatal(err)
	}
	patches := []render.Patch{{Patch: "- {op: remove, path: /a}", Target: &render.Target{Kind: "Job"}}}
	if got, err := valuesDigest(parsed, patches, "token"); got != "896ed03d167669e6659669c4a71d3a7c773cc88e" || err != nil {
		t.Errorf("values digest: %s, %v", got, err)
	}
}
