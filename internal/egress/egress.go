// Package egress keeps a tenant from using Pawl to reach what only Pawl's own machine can:
// the cloud's metadata service, and the other containers of its pod.
package egress

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"syscall"

	"pawl.dev/pawl/internal/fault"
)

// ReasonAddressRefused marks a connection that a Policy does not allow.
const ReasonAddressRefused fault.Reason = "AddressRefused"

// Policy says which addresses a declaration may have Pawl connect to.
type Policy int

// The policies.
const (
	Unrestricted Policy = iota
	// NoLinkLocal refuses link-local addresses and metadata services.
	NoLinkLocal
	// NoLocal also refuses the machine itself.
	NoLocal

	// WithReserved may be added to either of those, and lets reserved addresses pass.
	WithReserved Policy = 1 << 4
)

// reserved may be nil. It holds for the whole process, as a NetworkPolicy does.
var reserved atomic.Pointer[func(netip.Addr) bool]

// Reserve picks the addresses that a NetworkPolicy may have opened to Pawl, and not to tenants.
func Reserve(picks func(netip.Addr) bool) { reserved.Store(&picks) }

func (p Policy) refusesAsReserved(address netip.Addr) bool {
	picks := reserved.Load()
	return p&WithReserved == 0 && picks != nil && (*picks)(address)
}

// For returns the policy for a declaration. Outside a pod, loopback is where a person's own registry or cluster runs.
func For(trusted bool) Policy {
	switch {
	case trusted:
		return Unrestricted
	case os.Getenv("KUBERNETES_SERVICE_HOST") == "":
		return NoLinkLocal
	}
	return NoLocal
}

var (
	// The metadata services of AWS, Google Cloud and Alibaba Cloud that are not link-local.
	metadataServices = []netip.Addr{
		netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("fd00:ec2::23"),
		netip.MustParseAddr("fd20:ce::254"), netip.MustParseAddr("100.100.100.200"),
	}
	// nat64 holds an IPv4 address in its last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// numericHost matches what some resolvers read as an IPv4 address, such as 127.1 and 0x7f000001.
	numericHost = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)
)

// Check returns an error if the policy refuses an address.
func (p Policy) Check(address netip.Addr) error {
	if address = address.WithZone("").Unmap(); nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	switch {
	case p == Unrestricted:
		return nil
	case address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast():
		return refusal(address.String(), "a link-local address")
	case slices.Contains(metadataServices, address):
		return refusal(address.String(), "a cloud's metadata service")
	case p.refusesAsReserved(address):
		return refusal(address.String(), "a server of Flux's")
	case p&^WithReserved == NoLocal && (address.IsLoopback() || address.IsUnspecified()):
		return refusal(address.String(), "a loopback address of Pawl's pod")
	}
	return nil
}

func refusal(host, what string) error {
	return fault.Permanent(ReasonAddressRefused,
		"%s is %s, which only a trusted declaration may reach; name a server on the network, such as a Service", host, what)
}

// Control is for a net.Dialer. It sees each address after its name has been resolved, so no answer from DNS gets round it.
func (p Policy) Control(_, address string, _ syscall.RawConn) error {
	resolved, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return p.Check(resolved.Addr())
}

// CheckHost is for a server that a proxy connects to. It lets a name pass that only the proxy can resolve.
func (p Policy) CheckHost(ctx context.Context, host string) error {
	if p == Unrestricted {
		return nil
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return p.Check(address)
	}
	if numericHost.MatchString(host) {
		return refusal(host, "an IP address in an unusual form")
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range addresses {
		if err := p.Check(address); err != nil {
			return err
		}
	}
	return nil
}

// Through returns the Proxy function of a transport that uses proxy, which may be nil.
func (p Policy) Through(proxy *url.URL) func(*http.Request) (*url.URL, error) {
	return func(request *http.Request) (*url.URL, error) {
		if proxy == nil {
			return nil, nil
		}
		return proxy, p.CheckHost(request.Context(), request.URL.Hostname())
	}
}
