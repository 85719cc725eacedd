package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// admitReleases calls look inside the API server's handling of each update of a Release in the test's namespace.
func admitReleases(e *h.Env, look func(metav1.ObjectMeta)) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var object metav1.PartialObjectMetadata
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &object) != nil {
			http.Error(w, "not a review", http.StatusBadRequest)
			return
		}
		look(object.ObjectMeta)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	e.T.Cleanup(server.Close)
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "slow.example.com", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule: registrationv1.Rule{
					APIGroups: []string{"pawl.dev"}, APIVersions: []string{"*"}, Resources: []string{"releases"},
				},
			}},
		}},
	}
	e.Create(configuration)
	e.T.Cleanup(func() { e.Must(h.Client.Delete(context.Background(), configuration)) })
}

func TestSlowRemovalOfAFinalizerSparesASuccessor(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	var called, held atomic.Bool
	resume := make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	admitReleases(e, func(object metav1.ObjectMeta) {
		called.Store(true)
		if object.DeletionTimestamp != nil && len(object.Finalizers) == 0 && held.CompareAndSwap(false, true) {
			<-resume
		}
	})
	e.Eventually("the webhook to be used", func() bool {
		web.Annotate("example.com/probe", time.Now().String())
		return called.Load()
	})

	web.Delete()
	e.Eventually("the controller to let go", held.Load)
	// This is what a second replica would do meanwhile.
	e.Patch(&v1alpha1.Release{ObjectMeta: e.Meta("web")}, `{"metadata": {"finalizers": null}}`)
	successor := e.Declare("web", "")
	release()
	successor.AwaitReady().WantHistory("1 deployed")
}
