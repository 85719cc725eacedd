package devcluster

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/fault"
)

// It is not parallel, since every other test needs the API server.
func TestRestartKeepsDataAndWorkResumes(t *testing.T) {
	s := newScene(t)
	release := shared.Node.Hold(s.namespace, "migrate")
	job := create(s, s.jobs(), newJob("migrate"))
	s.eventually("the Job to start", func() bool { return s.startsOf("migrate") > 0 })
	watch, err := client.CoreV1().ConfigMaps(s.namespace).Watch(t.Context(), metav1.ListOptions{LabelSelector: "matches=nothing"})
	s.check(err)
	defer watch.Stop()

	s.check(shared.RestartAPIServer(t.Context()))
	s.eventually("the old server's watch to end", func() bool {
		select {
		case _, open := <-watch.ResultChan():
			return !open
		default:
			return false
		}
	})
	await(s, s.jobs(), "migrate", "be the same object", func(now *batchv1.Job) bool { return now.UID == job.UID })
	release()
	s.awaitJob("migrate", batchv1.JobComplete)
	s.wantStarts("migrate", 1)
	s.runBystander()
}

func TestWebhookIsReachedByLoopbackAddressOnly(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusTeapot)
	}))
	defer server.Close()

	// refusal returns the error of a create that has to pass a webhook at url.
	refusal := func(url string) (message string) {
		s := newScene(t)
		create(s, client.AdmissionregistrationV1().ValidatingWebhookConfigurations(), &admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: named(s.namespace),
			Webhooks: []admissionv1.ValidatingWebhook{{
				Name: "test.pawl.dev",
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: &url, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				},
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
				Rules: []admissionv1.RuleWithOperations{{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule: admissionv1.Rule{
						APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"},
					},
				}},
				SideEffects:             new(admissionv1.SideEffectClassNone),
				AdmissionReviewVersions: []string{"v1"},
			}},
		})
		s.eventually("the webhook to take effect", func() bool {
			_, err := client.CoreV1().Secrets(s.namespace).Create(t.Context(),
				&corev1.Secret{ObjectMeta: named("probe")}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				message = err.Error()
			}
			return err != nil
		})
		return message
	}
	byName := strings.Replace(server.URL, loopback, "localhost", 1)
	if got := refusal(byName); !strings.Contains(got, "only to loopback addresses") || calls.Load() != 0 {
		t.Errorf("by name: %d calls, error %q", calls.Load(), got)
	}
	if got := refusal(server.URL); !strings.Contains(got, "status code 418") {
		t.Errorf("by address: error %q", got)
	}
}

func TestComponentThatEndsIsReportedWithItsLog(t *testing.T) {
	t.Parallel()
	set, dir := shared.Tools, t.TempDir()
	set.KubeAPIServer = set.Kubectl // It refuses a server's flags.
	_, err := startWith(t.Context(), set, Options{Dir: dir})
	if fault.ReasonOf(err) != ReasonComponentFailed || !strings.Contains(err.Error(), "unknown flag: --etcd-servers") {
		t.Fatalf("got %v", err)
	}
	again, err := claimWorkDir(dir)
	if err != nil {
		t.Fatalf("the failed start kept its folder: %v", err)
	}
	if err := again.release(); err != nil {
		t.Error(err)
	}
}

func TestUnusableFolderIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	foreign := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(foreign, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{
		shared.dir.root:       "another cluster is running there",
		filepath.Dir(foreign): "a kubeconfig that devcluster did not make",
		foreign:               "not a directory",
	} {
		_, err := Start(t.Context(), Options{Dir: dir})
		if fault.ReasonOf(err) != ReasonDirUnusable || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if content, _ := os.ReadFile(foreign); string(content) != "mine" || !exists(shared.Kubeconfig) {
		t.Error("a refused start changed a kubeconfig")
	}
}
