package report

import (
	"context"
	"fmt"
	"regexp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leaseGrace allows for the user's clock, and for a handover.
const leaseGrace = time.Minute

// leaseName matches the lease of a controller, with or without a shard.
var leaseName = regexp.MustCompile(`^pawl(-[0-9a-f]{10})?$`)

// controllerAbsence returns a note if there are signs that no controller attends to a declaration.
func (c *Cluster) controllerAbsence(ctx context.Context, unreported bool) string {
	var leases []coordinationv1.Lease
	for _, namespace := range []string{"kube-system", "pawl-system"} {
		var list coordinationv1.LeaseList
		// A lease is only a hint: the user may not see it, and a controller need not have one.
		if c.API.List(ctx, &list, client.InNamespace(namespace)) == nil {
			leases = append(leases, list.Items...)
		}
	}
	return absence(leases, unreported, time.Now())
}

func absence(leases []coordinationv1.Lease, unreported bool, now time.Time) string {
	var renewed time.Time
	for _, lease := range leases {
		if !leaseName.MatchString(lease.Name) || lease.Spec.RenewTime == nil {
			continue
		}
		if at := lease.Spec.RenewTime.Time; ptr.Deref(lease.Spec.HolderIdentity, "") != "" && now.Sub(at) < leaseGrace {
			if unreported {
				return "A controller is running. If this lasts, check that its --compat and --shard-selector include this object."
			}
			return ""
		} else if at.After(renewed) {
			renewed = at
		}
	}
	switch {
	case !renewed.IsZero():
		return fmt.Sprintf("No controller has held Pawl's lease since %s. "+
			"Unless one runs with --leader-elect=false, nothing acts and the status may be old.",
			renewed.UTC().Format(time.RFC3339))
	case unreported:
		return "No controller has reported on this, and none can be seen to hold a lease. Nothing happens until one runs."
	}
	return ""
}
