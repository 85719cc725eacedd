package flux

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestSignsOfHelmController(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 10, 0, time.UTC)
	lease := func(namespace, suffix, holder string) string {
		return "{metadata: {namespace: " + namespace + ", name: " + leaseName + suffix + "}, spec: {holderIdentity: '" + holder +
			"', leaseDurationSeconds: 35, renewTime: '2026-01-01T00:00:00.000000Z'}},"
	}
	const stopped = "{metadata: {name: helm-controller}, spec: {replicas: 0}}"
	for _, c := range []struct{ deployments, leases, want string }{
		{"", "", ""},
		{stopped + ", {metadata: {name: source-controller}}", lease(DefaultNamespace, "", ""), ""},
		{"{metadata: {name: helm-controller-shard1}}", "", "Deployment flux-system/helm-controller-shard1"},
		{"{metadata: {name: helm-controller}, spec: {replicas: 0}, status: {replicas: 1}}", "", "Deployment"},
		{stopped, lease(DefaultNamespace, "-1a2b", "pod"), "lease in namespace flux-system"},
		{"", lease("gitops", "", "pod"), "lease in namespace gitops"},
		{stopped, lease("tenant", "", "pod"), ""},
		{"", lease(DefaultNamespace, "", "") + lease("tenant", "", "pod"), ""},
	} {
		deployments := *decoded[[]appsv1.Deployment](t, "["+c.deployments+"]")
		leases := *decoded[[]coordinationv1.Lease](t, "["+c.leases+"]")
		got := FindHelmController(DefaultNamespace, deployments, leases, now)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s and %s: got %q, want %q", c.deployments, c.leases, got, c.want)
		}
		if late := FindHelmController(DefaultNamespace, nil, leases, now.Add(time.Minute)); late != "" {
			t.Errorf("a lease that has run out gives %q", late)
		}
	}
}
