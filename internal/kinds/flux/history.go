package flux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	yamlv2 "go.yaml.in/yaml/v2"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
)

const maxSnapshots = 5

// reportHistory describes the revisions that have ended, back to the one that a rollback would restore.
// It reads only those that the status lacks, and adds nothing if that fails.
func (r report) reportHistory(head *release.Head) {
	declared, status, ended := r.declared, r.status, head.History
	switch newest := ended.Head(); {
	case newest.Status == records.Uninstalling:
		return // It makes no revision, so the one that it removes stays the newest.
	case newest.Status.IsPending() || len(r.Ended) > 0:
		// After a helm uninstall, the same numbers come again.
		isReused := func(known helmv2.Snapshot) bool { return known.Version >= newest.Revision }
		status.History = slices.DeleteFunc(status.History, isReused)
	}
	if ended.Head().Busy() {
		ended = ended.BeforeHead()
	}
	var snapshots []helmv2.Snapshot
	inventory := status.Inventory
	for _, entry := range slices.Backward(ended) {
		snapshot := snapshotAt(status.History, entry.Revision)
		if snapshot.Status != string(entry.Status) {
			revision, err := head.Read(entry)
			if err != nil {
				return
			}
			origin := cmp.Or(snapshot.OCIDigest, originOf(revision.Record.ChartMetadata(), head.Declared, status.History))
			if snapshot = snapshotOf(revision.Record, origin, declared.Spec); len(snapshots) == 0 {
				inventory = inventoryOf(revision, inventory)
			}
			if entry.Operation != nil && entry.Operation.Verb != records.Adopt {
				snapshot.Action = cmp.Or(string(entry.Operation.Verb), snapshot.Action)
			}
		}
		if snapshots = append(snapshots, snapshot); len(snapshots) == maxSnapshots || (len(snapshots) > 1 && entry.Succeeded()) {
			break
		}
	}
	if len(snapshots) > 0 {
		status.History, status.Inventory, status.StorageNamespace = snapshots, inventory, placeOf(declared).storage
	}
}

// snapshotAt returns the zero one if there is none.
func snapshotAt(history []helmv2.Snapshot, revision int) (none helmv2.Snapshot) {
	if i := slices.IndexFunc(history, func(snapshot helmv2.Snapshot) bool { return snapshot.Version == revision }); i >= 0 {
		return history[i]
	}
	return none
}

// originOf returns the OCI digest of a chart that is the declared one, or that an earlier revision has.
func originOf(chart records.Chart, declared source.Ref, history []helmv2.Snapshot) string {
	if artifact := declared.Artifact; artifact != nil {
		if version, err := artifact.VersionOf(chart.Version); err == nil && version == chart.Version {
			return artifact.Origin
		}
	}
	for _, snapshot := range history {
		if snapshot.ChartVersion == chart.Version {
			return snapshot.OCIDigest
		}
	}
	return ""
}

func snapshotOf(record *records.Record, origin string, spec helmv2.HelmReleaseSpec) helmv2.Snapshot {
	chart, info := record.ChartMetadata(), record.Info
	snapshot := helmv2.Snapshot{
		APIVersion: helmv2.GroupVersion.Version, Digest: recordDigest(record, origin), Action: string(verbOf(record)),
		Name: record.Name, Namespace: record.Namespace, Version: record.Revision, Status: string(info.Status),
		ChartName: chart.Name, ChartVersion: chart.Version, AppVersion: chart.AppVersion, OCIDigest: origin,
		ConfigDigest:  valuesDigest(record.Values()),
		FirstDeployed: metav1.NewTime(info.FirstDeployed), LastDeployed: metav1.NewTime(info.LastDeployed),
		Deleted: metav1.NewTime(info.Deleted),
	}
	if spec.Test.Enable {
		snapshot.TestHooks = testResults(record, testsOf(spec))
	}
	return snapshot
}

// verbOf is for a record that does not name its operation.
func verbOf(record *records.Record) records.Verb {
	switch description := record.Info.Description; {
	case strings.HasPrefix(description, "Rollback"):
		return records.Rollback
	case record.Revision == 1, description == release.WordingOf(records.Install).Complete:
		return records.Install
	}
	return records.Upgrade
}

// testResults returns nil if the record has tests, and none has run.
func testResults(record *records.Record, tests records.TestOptions) map[string]helmv2.TestResult {
	results, anyRan := map[string]helmv2.TestResult{}, false
	for _, hook := range record.Hooks {
		if run := hook.LastRun; isTest(hook) && tests.Selects(hook.Name) {
			anyRan = anyRan || !run.StartedAt.IsZero() || run.Phase == releasev1.HookPhaseFailed
			results[hook.Name] = helmv2.TestResult{
				LastStarted: metav1.NewTime(run.StartedAt), LastCompleted: metav1.NewTime(run.CompletedAt), Phase: string(run.Phase),
			}
		}
	}
	if len(results) > 0 && !anyRan {
		return nil
	}
	return results
}

func isTest(hook *releasev1.Hook) bool { return slices.Contains(hook.Events, releasev1.HookTest) }

// recordDigest is the one that helm-controller computes, so that it finds nothing to do if it gets the release back.
func recordDigest(record *records.Record, origin string) string {
	var chart struct {
		Metadata chartv2.Metadata `json:"metadata"`
	}
	_ = json.Unmarshal(record.Chart, &chart) // A digest that differs costs one revision on the way back.
	covered := struct {
		Name      string            `json:"name"`
		Version   int               `json:"version"`
		Info      releasev1.Info    `json:"info"`
		Chart     chartv2.Metadata  `json:"chartMetadata"`
		Config    values.Values     `json:"config"`
		Manifest  string            `json:"manifest"`
		Hooks     []*releasev1.Hook `json:"hooks"`
		Namespace string            `json:"namespace"`
		Origin    string            `json:"ociDigest,omitempty"`
	}{
		Name: record.Name, Version: record.Revision, Info: record.Info, Chart: chart.Metadata,
		Manifest: record.Manifest, Namespace: record.Namespace, Origin: origin,
	}
	covered.Info.RollbackRevision = 0 // Its Helm, 4.2, does not know that field.
	if config := record.Values(); len(config) > 0 {
		covered.Config = config
	}
	if hooks := slices.DeleteFunc(slices.Clone(record.Hooks), isTest); len(hooks) > 0 {
		covered.Hooks = hooks
	}
	return jsonDigest(covered)
}

func jsonDigest[T any](value T) string {
	digester := digest.SHA256.Digester()
	_ = json.NewEncoder(digester.Hash()).Encode(value) // It came from JSON.
	return digester.Digest().String()
}

// valuesDigest covers the values as YAML, with the keys in the order of their bytes.
func valuesDigest(config values.Values) string {
	var text []byte
	if len(config) > 0 {
		ordered := yaml.JSONObjectToYAMLObject(config)
		sortKeys(ordered)
		text, _ = yamlv2.Marshal(ordered) // They came from JSON.
	}
	return digest.FromBytes(text).String()
}

func sortKeys(value any) {
	switch value := value.(type) {
	case yamlv2.MapSlice:
		slices.SortFunc(value, func(a, b yamlv2.MapItem) int { return cmp.Compare(a.Key.(string), b.Key.(string)) })
		for _, item := range value {
			sortKeys(item.Value)
		}
	case []any:
		for _, item := range value {
			sortKeys(item)
		}
	}
}

// inventoryOf keeps the CRDs that were listed before, since a record lacks the crds/ of subcharts.
func inventoryOf(revision *release.Revision, before *helmv2.Inventory) *helmv2.Inventory {
	entries := []helmv2.InventoryEntry{}
	for _, object := range slices.Concat(revision.Objects, prepare.StoredCRDs(revision.Record)) {
		key := manifest.KeyOf(object)
		id := fmt.Sprintf("%s_%s_%s_%s", key.Namespace, strings.ReplaceAll(key.Name, ":", "__"), key.Group, key.Kind)
		entries = append(entries, helmv2.InventoryEntry{ID: id, Version: object.GroupVersionKind().Version})
	}
	for _, entry := range cmp.Or(before, &helmv2.Inventory{}).Entries {
		if strings.HasSuffix(entry.ID, "_"+manifest.CRD.Group+"_"+manifest.CRD.Kind) && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return &helmv2.Inventory{Entries: entries}
}
