package prepare

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
)

// Holders returns the release's live Services that have a node port or an address which service asks for, and which
// they are to give up. It fails if service would be refused anyway, so that none gives way in vain.
func (d *DesiredState) Holders(
	ctx context.Context, service *manifest.Object, earlier, coming []*manifest.Object,
) ([]*manifest.Object, error) {
	candidates := slices.DeleteFunc(slices.Clone(earlier), func(other *manifest.Object) bool {
		return manifest.KindOf(other) != manifest.Service || manifest.KeyOf(other) == manifest.KeyOf(service)
	})
	holders, err := gate.Due(ctx, d.View, candidates)
	holders = slices.DeleteFunc(holders, func(live *manifest.Object) bool {
		return !sharesAddress(service, live) || slices.ContainsFunc(coming, func(declared *manifest.Object) bool {
			return manifest.KeyOf(declared) == manifest.KeyOf(live) && sharesAddress(service, declared)
		})
	})
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	return holders, release.Ignore(d.Cluster.CheckCreate(ctx, WithoutAddresses(service)), cluster.IsOverQuota)
}

func sharesAddress(a, b *manifest.Object) bool {
	theirs := addressesOf(b)
	return slices.ContainsFunc(addressesOf(a), func(address string) bool { return slices.Contains(theirs, address) })
}

// addressesOf returns the node ports and cluster IPs of a Service, as text.
func addressesOf(service *manifest.Object) (addresses []string) {
	found, _ := manifest.Field(service, "spec", "clusterIPs").([]any)
	found = append(slices.Clone(found),
		manifest.Field(service, "spec", "clusterIP"), manifest.Field(service, "spec", "healthCheckNodePort"))
	for _, port := range manifest.Items(service, "spec", "ports") {
		found = append(found, port.Object["nodePort"])
	}
	for _, address := range found {
		if text := fmt.Sprint(address); address != nil && text != "" && text != "0" && text != corev1.ClusterIPNone {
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
