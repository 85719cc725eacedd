package kinds

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// IsLeaseLive reports whether a lease has a holder who renewed it at most term before now.
func IsLeaseLive(holder string, renewed time.Time, term time.Duration, now time.Time) bool {
	return holder != "" && now.Sub(renewed) <= term
}

// LeaseHolder returns who holds a lease for the term that it states, or "".
func LeaseHolder(lease coordinationv1.LeaseSpec, now time.Time) string {
	holder, renewed := ptr.Deref(lease.HolderIdentity, ""), ptr.Deref(lease.RenewTime, metav1.MicroTime{})
	if !IsLeaseLive(holder, renewed.Time, time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0))*time.Second, now) {
		return ""
	}
	return holder
}
