package prepare

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
)

// Services knows who has which node ports and cluster IPs, and who is to have them after a revision.
type Services struct {
	*release.View
	declared map[manifest.Key]*manifest.Object
	// claimants has the first of declared that asks for each address.
	claimants map[string]manifest.Key
	// own reads the release's live Services, and inUse the cluster IPs of all, when they are first needed.
	own   func() ([]*manifest.Object, error)
	inUse func() (map[string]bool, error)
}

// Services returns those for the objects of the revisions before, and of the coming one.
func (d *DesiredState) Services(ctx context.Context, earlier, coming []*manifest.Object) *Services {
	s := &Services{View: d.View, declared: map[manifest.Key]*manifest.Object{}, claimants: map[string]manifest.Key{}}
	for _, service := range slices.Backward(onlyServices(coming)) {
		s.declared[manifest.KeyOf(service)] = service
		for _, address := range addressesOf(service) {
			s.claimants[address] = manifest.KeyOf(service)
		}
	}
	s.own = sync.OnceValues(func() ([]*manifest.Object, error) { return gate.Due(ctx, d.View, onlyServices(earlier)) })
	s.inUse = sync.OnceValues(func() (map[string]bool, error) { // Asking for an address tells anyone as much.
		inUse := map[string]bool{}
		err := d.Own.Each(ctx, manifest.Service.WithVersion("v1"), "", "", func(service *manifest.Object) error {
			for _, address := range clusterIPsOf(service) {
				inUse[address] = true
			}
			return nil
		})
		return inUse, release.Ignore(err, cluster.IsUnauthorized)
	})
	return s
}

func onlyServices(objects []*manifest.Object) []*manifest.Object {
	isOther := func(object *manifest.Object) bool { return manifest.KindOf(object) != manifest.Service }
	return slices.DeleteFunc(slices.Clone(objects), isOther)
}

// Declared returns a Service as the coming revision has it, or nil.
func (s *Services) Declared(key manifest.Key) *manifest.Object { return s.declared[key] }

// checkFree finds what a dry run does not: an address that two Services ask for, and a cluster IP that is in use. live may be nil.
func (s *Services) checkFree(service, live *manifest.Object) error {
	key := manifest.KeyOf(service)
	for _, address := range addressesOf(service) {
		if first := s.claimants[address]; first != key {
			return fault.Permanent(release.ReasonRejected,
				"%s and %s both ask for %s; correct the chart or its values", first, key, address)
		}
	}
	for _, address := range clusterIPsOf(service) {
		if live != nil && slices.Contains(clusterIPsOf(live), address) {
			continue
		}
		if inUse, err := s.inUse(); err != nil {
			return err
		} else if inUse[address] {
			return cluster.AddressTaken(key.Name, address)
		}
	}
	return nil
}

// Holders returns the release's live Services that have an address which service asks for, and that can give it up:
// one that stays keeps its cluster IP. It fails if service would be refused anyway, so that none gives way in vain.
func (s *Services) Holders(ctx context.Context, service *manifest.Object) (holders []*manifest.Object, err error) {
	own, err := s.own()
	for _, live := range own {
		if manifest.KeyOf(live) == manifest.KeyOf(service) || !sharesAddress(service, live) {
			continue
		}
		declared := s.declared[manifest.KeyOf(live)]
		if declared != nil && (sharesAddress(service, declared) || overlap(clusterIPsOf(service), clusterIPsOf(live))) {
			return nil, nil
		}
		holders = append(holders, live)
	}
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	return holders, release.Ignore(s.Cluster.CheckCreate(ctx, WithoutAddresses(service)), cluster.IsOverQuota)
}

func sharesAddress(a, b *manifest.Object) bool { return overlap(addressesOf(a), addressesOf(b)) }

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(address string) bool { return slices.Contains(b, address) })
}

// addressesOf returns the node ports and cluster IPs of a Service, as text, and none for another kind.
func addressesOf(service *manifest.Object) []string {
	if manifest.KindOf(service) != manifest.Service {
		return nil
	}
	ports := []any{manifest.Field(service, "spec", "healthCheckNodePort")}
	for _, port := range manifest.Items(service, "spec", "ports") {
		ports = append(ports, port.Object["nodePort"])
	}
	return append(chosen(ports), clusterIPsOf(service)...)
}

func clusterIPsOf(service *manifest.Object) []string {
	if manifest.KindOf(service) != manifest.Service {
		return nil
	}
	listed, _ := manifest.Field(service, "spec", "clusterIPs").([]any)
	return chosen(append([]any{manifest.Field(service, "spec", "clusterIP")}, listed...))
}

func chosen(fields []any) (addresses []string) {
	for _, field := range fields {
		if text := fmt.Sprint(field); field != nil && text != "" && text != "0" && text != corev1.ClusterIPNone {
			addresses = append(addresses, text)
		}
	}
	return addresses
}

// WithoutAddresses returns a copy of a Service that leaves its node ports and cluster IPs to the API server.
func WithoutAddresses(service *manifest.Object) *manifest.Object {
	service = service.DeepCopy()
	for _, field := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		unstructured.RemoveNestedField(service.Object, "spec", field)
	}
	for _, port := range manifest.Items(service, "spec", "ports") {
		delete(port.Object, "nodePort")
	}
	return service
}
