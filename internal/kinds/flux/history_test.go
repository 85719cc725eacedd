package flux

import (
	"encoding/json"
	"testing"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/release/records"
)

const rollbackRecord = `{
	"name": "web", "namespace": "apps", "version": 3, "manifest": "kind: <Widget>\n",
	"info": {"first_deployed": "2026-01-02T03:04:05.6Z", "last_deployed": "2026-02-03T04:05:06Z",
		"status": "deployed", "description": "Rollback to 1", "rollback_revision": 1},
	"chart": {"metadata": {"apiVersion": "v2", "name": "web", "version": "1.0.0+0123"}},
	"config": {"a10": 12345678901, "a9": [{"z": null, "B": 0.5}], "text": "no"},
	"hooks": [
		{"name": "check", "events": ["test"]},
		{"name": "migrate", "events": ["pre-rollback"], "last_run": {"started_at": "2026-02-03T04:05:07Z", "phase": "Succeeded"}}
	]
}`

// The digests are those that helm-controller 1.6 computes. With any others, it upgrades a release that it gets back.
func TestASnapshotHasHelmControllersDigests(t *testing.T) {
	record := &records.Record{}
	if err := json.Unmarshal([]byte(rollbackRecord), record); err != nil {
		t.Fatal(err)
	}
	snapshot := snapshotOf(record, "sha256:0123", helmv2.HelmReleaseSpec{})
	if want := "sha256:d12aea31accd66a8cf5fb4c1b4bdf40ae548917ee1bbb8dfee3365070809c1cd"; snapshot.Digest != want {
		t.Errorf("the record's digest is %s, want %s", snapshot.Digest, want)
	}
	if want := "sha256:2c0cc83d446322cb0de0800d5541393a1ed687634267842bb5cc0798882fdbbd"; snapshot.ConfigDigest != want {
		t.Errorf("the values' digest is %s, want %s", snapshot.ConfigDigest, want)
	}
}
