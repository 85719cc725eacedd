package release

import (
	"strings"
	"testing"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/release/records"
)

func revisionWith(t *testing.T, revision int, documents ...string) *Revision {
	t.Helper()
	record := &records.Record{Name: "web", Namespace: "apps", Revision: revision}
	record.Manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: settings-}}"
	record.Info.FirstDeployed = time.Unix(1_700_000_000, 0)
	for _, document := range documents {
		events := []releasev1.HookEvent{releasev1.HookPreUpgrade, releasev1.HookPostUpgrade}
		record.Hooks = append(record.Hooks, &releasev1.Hook{Manifest: document, Events: events})
	}
	decoded, err := RevisionOf(nil, record)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

const generatedJob = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-}}"

// A record holds no derived name, so another way of deriving them would lose the objects of stored revisions.
func TestDerivedNamesOfFormat1Stay(t *testing.T) {
	var names []string
	for _, object := range revisionWith(t, 2, generatedJob).Everything() {
		names = append(names, object.GetName())
	}
	if got := strings.Join(names, " "); got != "settings-bs7z8 migrate-b56dk migrate-cszk5" {
		t.Error(got)
	}
}

func TestGeneratedHookIsKnownAgainInTheNextRevision(t *testing.T) {
	upgrade := &records.Operation{Verb: records.Upgrade}
	before := revisionWith(t, 2, generatedJob, generatedJob).HooksFor(upgrade, records.PreHooks)
	after := revisionWith(t, 3, generatedJob, generatedJob).HooksFor(upgrade, records.PreHooks)
	skipped, event := []string{before[0].Object.GetName()}, releasev1.HookPreUpgrade
	if after[0].Object.GetName() == skipped[0] || !after[0].IsAmong(skipped) || after[1].IsAmong(skipped) {
		t.Errorf("skipping %s, got %s and %s", skipped, after[0].Object.GetName(), after[1].Object.GetName())
	}
	if after[0].Digest(event) != before[0].Digest(event) || after[1].Digest(event) == before[0].Digest(event) {
		t.Error("the digests do not tell which of the two has run")
	}
}

func TestItemsOfAHookAreToldApartAndItsJobsComeLast(t *testing.T) {
	hooks := revisionWith(t, 2, `{apiVersion: v1, kind: List, metadata: {annotations: {helm.sh/hook-delete-policy: hook-failed,
  helm.sh/hook: pre-upgrade}}, items: [{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}},
  {apiVersion: v1, kind: Secret, metadata: {name: migrate, annotations: null}}]}`).Hooks
	if len(hooks) != 2 || hooks[1].Object.GetKind() != "Job" ||
		hooks[0].Digest("") == hooks[1].Digest("") || !hooks[0].StatesPolicy() {
		t.Errorf("got %v", hooks)
	}
}
