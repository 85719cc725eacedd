package k3s

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichCommandLinesRunTheBuiltInController(t *testing.T) {
	for arguments, want := range map[string]bool{
		`["server"]`:                             true,
		`["server","--disable-helm-controller"]`: false,
		`["server","--disable-helm-controller","--debug","false"]`:                          false,
		`["server","--disable-helm-controller","true"]`:                                     false,
		`["server","--disable-helm-controller","true","--disable-helm-controller","false"]`: true,
		`["server","--disable-apiserver"]`:                                                  false,
		`["agent","--server","https://server:6443"]`:                                        false,
		`["server"`: false,
		``:          false,
	} {
		if got := signOfNode("one", map[string]string{k3sArguments: arguments}).running != ""; got != want {
			t.Errorf("%s: got %t", arguments, got)
		}
	}
}

func TestTheLeaseOfAKilledControllerRunsOut(t *testing.T) {
	renewed := metav1.NowMicro()
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("one"), LeaseDurationSeconds: new(int32(45)), RenewTime: &renewed,
	}}
	for after, want := range map[time.Duration]bool{44 * time.Second: true, 46 * time.Second: false} {
		if got := signOfLease(lease, renewed.Add(after)).running != ""; got != want {
			t.Errorf("after %s: got %t", after, got)
		}
	}
}
