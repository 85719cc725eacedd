package flux

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
)

func controllerWith(t *testing.T, namespace, arguments string) Controller {
	t.Helper()
	var deployment appsv1.Deployment
	deployment.Namespace = namespace
	own := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{
		Args: strings.Fields(arguments),
		Env:  []corev1.EnvVar{{Name: "RUNTIME_NAMESPACE", ValueFrom: own}, {Name: "ACCOUNT", Value: "tenant"}},
	}}
	settings, err := settingsOf(deployment)
	if err != nil {
		t.Fatal(err)
	}
	return Controller{settings, deployment}
}

func TestHelmControllersSettingsCarryOver(t *testing.T) {
	for _, test := range []struct{ home, shards, pawl, helmRelease, want, remark string }{
		{shards: "--watch-all-namespaces --log-level info --enable-leader-election", helmRelease: "flux-system/"},
		{shards: "--concurrent=4", helmRelease: "kube-system/"},
		{shards: "--concurrent=4", helmRelease: "apps/deployer"},
		{shards: "--concurrent=4", helmRelease: "apps/", want: "--flux-trust-all-namespaces"},
		{shards: "--enable-leader-election --no-cross-namespace-refs=true", helmRelease: "apps/", want: "--no-cross-namespace-refs"},
		{shards: "--default-service-account $(ACCOUNT)", helmRelease: "apps/", want: "--default-service-account=tenant"},
		{shards: "--watch-all-namespaces=false", helmRelease: "apps/", want: "--watch-all-namespaces=false"},
		{shards: "--watch-label-selector=shard=a", helmRelease: "apps/", want: "--shard-selector=shard=a"},
		{
			home: "gitops", helmRelease: "gitops/",
			shards: "--events-addr=http://events.$(RUNTIME_NAMESPACE).svc/ --insecure-kubeconfig-exec",
			want:   "--events-addr=http://events.gitops.svc/ --flux-namespace=gitops --insecure-kubeconfig-exec",
		},
		{
			shards: "--feature-gates=OOMWatch=true,Newer=true --feature-gates=UseHelm3Defaults=true", helmRelease: "flux-system/",
			want: "--feature-gates=OOMWatch=true,UseHelm3Defaults=true", remark: "Newer",
		},
		{
			shards: "--watch-label-selector=!shard | --watch-label-selector=shard=a --no-cross-namespace-refs", helmRelease: "apps/",
			want: "--no-cross-namespace-refs", remark: "2 shards",
		},
		{shards: "--concurrent=4", pawl: "--trusted-namespaces=apps", helmRelease: "apps/", want: "--trusted-namespaces=apps"},
		{helmRelease: "apps/", remark: "settings are unknown"},
	} {
		setup := Setup{Namespace: Options{Namespace: test.home}.namespace()}
		for arguments := range strings.FieldsFuncSeq(test.shards, func(r rune) bool { return r == '|' }) {
			setup.HelmControllers = append(setup.HelmControllers, controllerWith(t, setup.Namespace, arguments))
		}
		if test.pawl != "" {
			setup.Pawl = new(controllerWith(t, "pawl-system", test.pawl))
		}
		declared := &helmv2.HelmRelease{}
		declared.Namespace, declared.Spec.ServiceAccountName, _ = strings.Cut(test.helmRelease, "/")
		next, remarks := setup.Successor([]*helmv2.HelmRelease{declared})
		got, remark := strings.Join(next.Flags(), " "), strings.Join(remarks, " ")
		if got != strings.TrimSpace("--compat=flux "+test.want) || next.Check() != nil {
			t.Errorf("%s: got %s (%v), want %s", test.shards, got, next.Check(), test.want)
		}
		if !strings.Contains(remark, test.remark) || (remark != "" && test.remark == "") {
			t.Errorf("%s: remarks %q, want %q", test.shards, remark, test.remark)
		}
	}
}

func TestAForgedNoteDoesNotLiftTheDefaultAccount(t *testing.T) {
	declared := &helmv2.HelmRelease{}
	declared.Status.Conditions = []metav1.Condition{{Type: helmv2.ConditionPawl}}
	for _, note := range []string{"", "--default-service-account=other"} {
		declared.Annotations = map[string]string{settingsAnnotation: note}
		front := FrontEnd{Options: Options{DefaultServiceAccount: "tenant"}}
		if got := front.asNotedOn(declared).accountOf(declared).Name; got != "tenant" {
			t.Errorf("with the note %q, a command acts as %q", note, got)
		}
	}
}
