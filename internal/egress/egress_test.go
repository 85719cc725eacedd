package egress

import (
	"net"
	"net/netip"
	"testing"

	"pawl.dev/pawl/internal/fault"
)

// Nothing here connects or resolves: each function is given the address as text.
func TestPoliciesRefuseLocalAddressesInEachSpelling(t *testing.T) {
	const never = NoLocal + 1
	for refusedFrom, addresses := range map[Policy][]string{
		NoLinkLocal: {
			"169.254.0.1", "169.254.255.254", "::ffff:169.254.0.1", "64:ff9b::a9fe:1",
			"fe80::1", "fe80::1%eth0", "ff02::1", "fd00:ec2::254",
		},
		NoLocal: {"127.0.0.1", "127.8.9.10", "::1", "::1%lo", "::ffff:127.0.0.1", "0.0.0.0", "::", "::ffff:0.0.0.0"},
		never: {
			"10.43.0.10", "192.168.1.1", "169.253.255.255", "169.255.0.0", "192.0.2.1",
			"2001:db8::1", "fd00::1", "64:ff9b::c000:201",
		},
	} {
		for _, address := range addresses {
			for _, policy := range []Policy{Unrestricted, NoLinkLocal, NoLocal} {
				for check, err := range map[string]error{
					"Check":     policy.Check(netip.MustParseAddr(address)),
					"Control":   policy.Control("tcp", net.JoinHostPort(address, "80"), nil),
					"CheckHost": policy.CheckHost(t.Context(), address),
				} {
					want := policy >= refusedFrom
					if (fault.ReasonOf(err) == ReasonAddressRefused) != want || (err != nil) != want {
						t.Errorf("%s of %s under policy %d: got %v", check, address, policy, err)
					}
				}
			}
		}
	}
}

func TestNumbersThatAProxyMayReadAsAnAddressAreRefused(t *testing.T) {
	for host, want := range map[string]bool{
		"2130706433": true, "0x7f000001": true, "127.1": true, "0177.0.0.1": true, "127.0.0.1.": true,
		"charts.example.com": false, "10.example": false, "registry2": false,
	} {
		if numericHost.MatchString(host) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}

func TestLoopbackIsRefusedOnlyInAPod(t *testing.T) {
	for service, want := range map[string]Policy{"": NoLinkLocal, "127.0.0.1": NoLocal} {
		t.Setenv("KUBERNETES_SERVICE_HOST", service)
		if For(false) != want || For(true) != Unrestricted {
			t.Errorf("with %q: got %d for a tenant and %d for the trusted", service, For(false), For(true))
		}
	}
}

func TestAReservedAddressIsForTheTrustedAndForArtifacts(t *testing.T) {
	server := netip.MustParseAddr("192.0.2.9")
	Reserve(func(address netip.Addr) bool { return address == server })
	t.Cleanup(func() { reserved.Store(nil) })
	for policy, allowed := range map[Policy]bool{Unrestricted: true, NoLinkLocal: false, NoLocal | WithReserved: true} {
		err := policy.Check(netip.MustParseAddr("::ffff:192.0.2.9"))
		if (err == nil) != allowed || policy.Check(server.Next()) != nil {
			t.Errorf("policy %d gives %v", policy, err)
		}
	}
	if (NoLocal | WithReserved).Check(netip.IPv6Loopback()) == nil {
		t.Error("an artifact may be on loopback")
	}
}
