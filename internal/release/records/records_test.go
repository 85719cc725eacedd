package records

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
)

// recordOfFormat1 is the metadata that users have stored. It must always open.
func recordOfFormat1() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: "sh.helm.release.v1.web.v3", Namespace: "apps",
		Labels: map[string]string{
			"owner": "helm", "name": "web", "version": "3", "status": "pending-rollback",
			"pawl.dev/stamp": "1", "pawl.dev/revision": "3", "pawl.dev/attempt": "2", "pawl.dev/retry": "r",
			"pawl.dev/owner-kind": "Release", "pawl.dev/owner-namespace": "ops", "pawl.dev/owner-uid": "u",
			"pawl.dev/source": "s", "pawl.dev/chart": "c", "pawl.dev/values": "v",
			"pawl.dev/failed-source": "fs", "pawl.dev/failed-chart": "fc", "pawl.dev/failed-values": "fv",
		},
		Annotations: map[string]string{"pawl.dev/operation": `{"format":1,"verb":"rollback","base":"b","priorStatus":"failed",` +
			`"options":{"wait":true,"waitForJobs":true,"timeout":300000000000,"test":true,` +
			`"forceConflicts":true,"recreateImmutable":true,"takeOwnership":true},` +
			`"chart":{"name":"web","version":"1.0.0","appVersion":"2","digest":"sha256:d"},"objects":"o","reusesValues":true,` +
			`"step":"pre-hooks","blockedSince":"2030-01-01T00:00:00Z","runs":[{"step":"pre-hooks","index":1,` +
			`"object":{"group":"batch","kind":"Job","namespace":"apps","name":"undo"},` +
			`"content":"h","try":1,"state":"failed","uid":"j","detail":"why",` +
			`"started":"2030-01-01T00:00:00Z","ended":"2030-01-01T00:00:00Z"}],` +
			`"inherited":["i"],"skipHooks":["k"],"failure":{"reason":"HookFailed","message":"m"}}`},
	}
}

func TestRecordOfFormat1Opens(t *testing.T) {
	stored := recordOfFormat1()
	entry, err := parseEntry(stored)
	if err != nil {
		t.Fatal(err)
	}
	want := Stamp{Owner{"Release", "ops", "u"}, 3, Inputs{"s", "c", "v"}, Inputs{"fs", "fc", "fv"}, 2, "r", Hub{}, 0}
	if *entry.Stamp != want || !entry.Resumable() {
		t.Errorf("stamp: got %+v", *entry.Stamp)
	}
	run := entry.Operation.FindRun(PreHooks, 1, manifest.NewKey(manifest.Job, "apps", "undo"))
	if run == nil || run.State != RunFailed || entry.Operation.Options.Timeout != 5*time.Minute {
		t.Errorf("operation: got %+v", entry.Operation)
	}
	if got := entry.Operation.annotation(); got != stored.Annotations[operationAnnotation] {
		t.Errorf("the operation lost something: %s", got)
	}
}

func TestNewerOrDamagedFormatsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(metav1.ObjectMeta){
		"stamp has format":      func(meta metav1.ObjectMeta) { meta.Labels[labelFormat] = "2" },
		"operation has format":  func(meta metav1.ObjectMeta) { meta.Annotations[operationAnnotation] = `{"format":2,"step":{}}` },
		"remove the annotation": func(meta metav1.ObjectMeta) { meta.Annotations[operationAnnotation] = `{"format":1` },
		"no number":             func(meta metav1.ObjectMeta) { meta.Labels[labelVersion] = "three" },
	} {
		meta := recordOfFormat1()
		spoil(meta)
		if _, err := parseEntry(meta); !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStampSurvivesItsLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stamp := rapid.Make[Stamp]().Draw(t, "stamp")
		if got, err := parseStamp(stamp.labels()); err != nil || *got != stamp {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestGistOfAnOperationOutlivesItsAnnotation(t *testing.T) {
	entry, err := parseEntry(recordOfFormat1())
	if err != nil {
		t.Fatal(err)
	}
	chart := Chart{Digest: "sha256:" + strings.Repeat("f0", 32), Commit: strings.Repeat("c", 40)}
	resolved := strings.Repeat("db@1.2.0+build ", 9)
	entry.Operation.Chart, entry.Operation.Requested, entry.Operation.Resolved = chart, true, resolved
	meta := NewWriter(time.Now).metaFor(entry, &Record{}, labelModifiedAt)
	meta.Annotations, meta.Labels[labelStatus] = nil, string(Failed)
	if entry, err = parseEntry(meta); err != nil {
		t.Fatal(err)
	}
	got := entry.Operation
	if !got.Abridged() || !got.Requested || !got.ReusesValues ||
		got.Chart != chart || got.Resolved != resolved || got.Failure.Reason != "HookFailed" {
		t.Errorf("got %+v", got)
	}
}

func TestRecordSurvivesItsEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := &Record{Name: "web", Revision: rapid.IntMin(1).Draw(t, "revision"), Chart: []byte(`{"unknown":1}`)}
		record.Manifest = rapid.String().Draw(t, "manifest")
		encoded, err := Encode(record)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decode(encoded.data); err != nil || !reflect.DeepEqual(got, record) {
			t.Fatalf("got %+v, %v", got, err)
		}
		// The checksum of gzip finds any cut.
		cut := rapid.IntRange(0, len(encoded.data)-4).Draw(t, "cut")
		if _, err := decode(encoded.data[:cut]); err == nil {
			t.Fatal("a truncated record was decoded")
		}
	})
}

func TestDecodeTakesPlainJSONWithHelm3sEmptyTimes(t *testing.T) {
	const plain = `{"name":"web","version":2,"info":{"deleted":"","status":"deployed"},` +
		`"chart":{"metadata":{"name":"app","version":"1.0.0"}},` +
		`"hooks":[{"name":"h","last_run":{"started_at":"","completed_at":"","phase":""}}]}`
	record, err := decode([]byte(base64.StdEncoding.EncodeToString([]byte(plain))))
	if err != nil || record.Info.Status != Deployed || record.ChartMetadata() != (Chart{Name: "app", Version: "1.0.0"}) {
		t.Errorf("got %+v, %v", record, err)
	}
}

func TestDecodeStopsABomb(t *testing.T) {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	bomb, err := pack(compressor, bytes.Repeat([]byte(" "), maxDecodedBytes+1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := decode(bomb); err == nil || !strings.Contains(err.Error(), "unpacks to more") {
		t.Errorf("got %v", err)
	}
}

func TestEncodeRefusesWhatASecretCannotHold(t *testing.T) {
	noise := make([]byte, 800<<10)
	_, _ = rand.Read(noise)
	if _, err := Encode(&Record{Manifest: base64.StdEncoding.EncodeToString(noise)}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestLiveRevisionsReachBackToTheLastSuccess(t *testing.T) {
	for statuses, want := range map[string]int{
		"":                                0,
		"superseded deployed":             1,
		"superseded deployed failed":      2,
		"deployed superseded failed":      3,
		"superseded superseded failed":    2,
		"failed failed":                   2,
		"superseded uninstalled":          0,
		"superseded uninstalled failed":   1,
		"deployed failed pending-upgrade": 3,
	} {
		var history History
		for _, status := range strings.Fields(statuses) {
			history = append(history, Entry{Status: Status(status)})
		}
		if got := len(history.Live()); got != want {
			t.Errorf("%s: got %d, want %d", statuses, got, want)
		}
	}
}

func TestAClaimIsStaleIfItsBaseHasGoneOnSince(t *testing.T) {
	for reopened, want := range []bool{false, true} {
		history := History{
			{UID: "base", Revision: 1, Status: Failed, Stamp: &Stamp{Revision: 1}, Operation: &Operation{Reopened: reopened}},
			{
				Revision: 2, Status: PendingUpgrade, Stamp: &Stamp{Revision: 2},
				Operation: &Operation{Verb: Upgrade, Step: Claimed, Base: "base"},
			},
		}
		if got := history.HasStaleClaim(); got != want {
			t.Errorf("after %d reopenings: got %t", reopened, got)
		}
	}
}
