package flux

import (
	"testing"

	"pawl.dev/pawl/internal/kube/forward"
)

func TestOnlyFluxsSourcesAreTunnelledTo(t *testing.T) {
	for host, want := range map[string]bool{
		"source-controller.flux-system.svc.cluster.local.": true,
		"source-watcher.flux-system.svc":                   true,
		"notification-controller.flux-system.svc":          false,
		"source-controller.tenant.svc":                     false,
		"source-controller.flux-system.example.com":        false,
	} {
		if got := (&FrontEnd{running: &running{forwarder: &forward.Dialer{}}}).Tunnel(host) != nil; got != want {
			t.Errorf("%s: tunnelled is %t, want %t", host, got, want)
		}
	}
}
