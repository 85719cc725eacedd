package faultproxy

import (
	"path"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"pgregory.net/rapid"
)

func TestRequestsOfARealClientAreDescribed(t *testing.T) {
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(path.Base(contentType), func(t *testing.T) {
			s := newScene(t)
			s.config.ContentType = contentType
			client := kubernetes.NewForConfigOrDie(s.config)
			secrets, dryRun := client.CoreV1().Secrets(s.namespace), []string{metav1.DryRunAll}
			ok := func(_ runtime.Object, err error) { t.Helper(); s.check(err) }

			ok(secrets.Create(s.ctx, secret("a"), metav1.CreateOptions{DryRun: dryRun}))
			ok(secrets.Create(s.ctx, secret("a"), metav1.CreateOptions{}))
			ok(secrets.Get(s.ctx, "a", metav1.GetOptions{}))
			ok(secrets.List(s.ctx, metav1.ListOptions{}))
			s.watch(secrets)
			ok(secrets.Update(s.ctx, secret("a"), metav1.UpdateOptions{}))
			ok(secrets.Patch(s.ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}))
			ok(secrets.Apply(s.ctx, corev1apply.Secret("a", s.namespace), metav1.ApplyOptions{FieldManager: "test"}))
			s.check(secrets.Delete(s.ctx, "a", metav1.DeleteOptions{DryRun: dryRun}))
			s.check(secrets.Delete(s.ctx, "a", metav1.DeleteOptions{}))
			deployments := client.AppsV1().Deployments(s.namespace)
			s.check(deployments.DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			namespaces := client.CoreV1().Namespaces()
			ok(namespaces.Patch(s.ctx, s.namespace, types.MergePatchType, []byte("{}"), metav1.PatchOptions{}, "status"))
			ok(client.RbacV1().ClusterRoles().Get(s.ctx, "system:basic-user", metav1.GetOptions{}))
			ok(client.Discovery().ServerResourcesForGroupVersion("apps/v1"))

			var got []string
			for _, request := range s.proxy.Requests() {
				line := strings.ReplaceAll(request.String(), s.namespace, "NS")
				if request.IsWrite() {
					line += " WRITE"
				}
				got = append(got, line)
			}
			want := []string{
				"#1 create secrets NS/a (dry run)",
				"#2 create secrets NS/a WRITE",
				"#3 get secrets NS/a",
				"#4 list secrets NS",
				"#5 watch secrets NS",
				"#6 update secrets NS/a WRITE",
				"#7 patch secrets NS/a WRITE",
				"#8 apply secrets NS/a WRITE",
				"#9 delete secrets NS/a (dry run)",
				"#10 delete secrets NS/a WRITE",
				"#11 delete deployments.apps NS WRITE",
				"#12 patch namespaces/status NS WRITE",
				"#13 get clusterroles.rbac.authorization.k8s.io system:basic-user",
				"#14 get /apis/apps/v1",
			}
			if !slices.Equal(got, want) {
				t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}

func TestParsePathRecoversEveryPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		oneOf := func(label string, values ...string) string { return rapid.SampledFrom(values).Draw(t, label) }
		// Names may be any of the words that give a path its shape.
		names := []string{"", "web", "namespaces", "status", "finalize", "api", "apis", "v1"}
		want := Request{
			Group:    oneOf("group", "", "apps", "pawl.dev"),
			Resource: oneOf("resource", "pods", "namespaces"),
			Name:     oneOf("name", names...),
		}
		if want.Resource != "namespaces" {
			want.Namespace = oneOf("namespace", names...)
		}
		if want.Name != "" {
			want.Subresource = oneOf("subresource", "", "status", "finalize")
		}
		prefix := "/api/v1"
		if want.Group != "" {
			prefix = "/apis/" + want.Group + "/v1"
		}
		if want.Namespace != "" {
			prefix += "/namespaces/" + want.Namespace
		}
		urlPath := path.Join(prefix, want.Resource, want.Name, want.Subresource) + oneOf("ending", "", "/")
		if got := parsePath(urlPath); got != want {
			t.Fatalf("%s: got %#v, want %#v", urlPath, got, want)
		}
	})
}

func TestUnreadableBodyLeavesTheRequestAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{"", "k8s\x00", "{"}).Draw(t, "start")
		body := start + string(rapid.SliceOf(rapid.ByteMin(0x80)).Draw(t, "rest"))
		want := Request{Verb: rapid.SampledFrom([]string{"create", "delete"}).Draw(t, "verb")}
		got := want
		if got.readBody([]byte(body)); got != want {
			t.Fatalf("got %#v", got)
		}
	})
}
