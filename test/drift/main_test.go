// Package drift tests how the pawl binary reports and repairs changes made behind it.
package drift

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// stage is a parallel test whose controller is behind a proxy.
type stage struct {
	*h.Env
	proxy      *faultproxy.Proxy
	controller *h.Controller
	kubeconfig string
}

func start(t *testing.T) *stage {
	t.Helper()
	t.Parallel()
	s := &stage{Env: h.New(t)}
	s.proxy, s.kubeconfig = s.ProxyTo(h.Cluster.Config)
	s.restart()
	return s
}

func (s *stage) restart() {
	if s.controller != nil {
		s.controller.Kill()
		s.Must(s.proxy.Drain(context.Background()))
	}
	s.controller = s.StartController("--kubeconfig=" + s.kubeconfig)
}

// since returns the requests after a mark for which keep is true. The
// controller's watches and its sweeper also serve other tests' namespaces, and are left out.
func (s *stage) since(mark int, keep func(faultproxy.Request) bool) []faultproxy.Request {
	return slices.DeleteFunc(s.proxy.Requests()[mark:], func(r faultproxy.Request) bool {
		return r.Verb == "watch" || (r.Namespace != s.Namespace && r.Name != s.Namespace) || !keep(r)
	})
}

func (s *stage) mark() int { return len(s.proxy.Requests()) }

func anything(faultproxy.Request) bool { return true }

// writesObjects leaves out what a release writes about itself.
func writesObjects(r faultproxy.Request) bool {
	return r.IsWrite() && r.Resource != "releases" && r.Resource != "events" && !isRecord(r)
}

func (s *stage) wantNone(what string, requests []faultproxy.Request) {
	s.T.Helper()
	if len(requests) > 0 {
		s.T.Fatalf("%s: got %v, want none", what, requests)
	}
}

// staysSilent reports whether a period passes with no request after a mark. The first request ends it.
func (s *stage) staysSilent(mark int, period time.Duration) bool {
	return !clock.Poll(period, func() bool { return len(s.since(mark, anything)) > 0 })
}

// settle waits until the controller has been silent for two seconds, and returns a mark.
// That outlasts the pass that comes a second after each status write.
func (s *stage) settle() (mark int) {
	s.T.Helper()
	s.Eventually("the controller to fall silent", func() bool {
		mark = s.mark()
		return s.staysSilent(mark, 2*time.Second)
	})
	return mark
}

// setValue edits a ConfigMap as a field manager.
func (s *stage) setValue(name, value, manager string) {
	s.T.Helper()
	s.Must(setValue(s.Meta(name), value, manager))
}

func setValue(meta metav1.ObjectMeta, value, manager string) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"data":{"value":"`+value+`"}}`))
	return h.Client.Patch(context.Background(), &corev1.ConfigMap{ObjectMeta: meta}, patch, client.FieldOwner(manager))
}

func (s *stage) awaitValue(name, want string) {
	s.T.Helper()
	s.Eventually(name+" to be "+want, func() bool { return s.Value(name) == want })
}

// awaitDrift waits until the Drifted condition has a status, a reason and a message with each of parts.
func awaitDrift(release *h.Release, status metav1.ConditionStatus, reason string, parts ...string) string {
	return h.Current(release.Await("Drifted "+reason+" "+strings.Join(parts, " and "), func(object *v1alpha1.Release) bool {
		found := h.Current(object, v1alpha1.ConditionDrifted)
		return found != nil && found.Status == status && found.Reason == reason &&
			!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(found.Message, part) })
	}), v1alpha1.ConditionDrifted).Message
}

func awaitChanged(release *h.Release, parts ...string) string {
	return awaitDrift(release, metav1.ConditionTrue, "ObjectsChanged", parts...)
}

func awaitNoDrift(release *h.Release) { awaitDrift(release, metav1.ConditionFalse, "NoDrift") }

// compareAll has every object compared now, and returns the verdict.
func compareAll(release *h.Release) string {
	release.Annotate(v1alpha1.RetryAnnotation, rand.Text())
	found := h.Current(release.Await("a comparison", func(object *v1alpha1.Release) bool {
		return h.Current(object, v1alpha1.ConditionDrifted) != nil
	}), v1alpha1.ConditionDrifted)
	return strings.TrimSuffix(found.Reason+": "+found.Message, ": ")
}

func eventsOf(release *h.Release, reason string) []string {
	return slices.DeleteFunc(release.Events(), func(event string) bool { return !strings.HasPrefix(event, reason+": ") })
}

func isRecord(r faultproxy.Request) bool {
	return r.Resource == "secrets" && strings.HasPrefix(r.Name, "sh.helm.")
}

var password = h.Files{"secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: "correct horse\r\nbattery ü "}
data: {key: AP+Afw==}
`}
