package report

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLeasesTellWhetherAControllerRuns(t *testing.T) {
	now := time.Now()
	lease := func(name, holder string, age time.Duration) coordinationv1.Lease {
		return coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: now.Add(-age)}},
		}
	}
	type leases = []coordinationv1.Lease
	for name, test := range map[string]struct {
		leases     leases
		unreported bool
		want       string
	}{
		"no election":         {nil, false, ""},
		"no sign of one":      {leases{lease("kube-scheduler", "a", 0)}, true, "No controller has reported"},
		"expired":             {leases{lease("pawl", "a", time.Hour)}, false, "No controller has held"},
		"released":            {leases{lease("pawl", "", 0)}, false, "No controller has held"},
		"a shard has moved":   {leases{lease("pawl", "a", time.Hour), lease("pawl-0123456789", "a", 0)}, false, ""},
		"in no running shard": {leases{lease("pawl-0123456789", "a", 0)}, true, "--shard-selector"},
	} {
		got := absence(test.leases, test.unreported, now)
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
