package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// The slips that a soak counts.
const (
	slipMisspelt = "misspelt values"
	slipRename   = "renames"
	slipRollback = "rollbacks"
	slipRecords  = "losses of the records"
	slipRelabel  = "relabelled clusters"
	slipSelector = "misspelt selectors"
)

func (s *soak) count(slip string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.slips[slip]++
}

// rename replaces the Release with one of another name, in either order, as one commit would.
func (s *soak) rename(u *user) {
	u.wantPromisesKept()
	operations, deleteFirst := u.Operations(), u.random.IntN(2) == 0
	var took time.Duration
	s.change(u, func() {
		began := time.Now()
		u.rename(deleteFirst)
		took = time.Since(began)
	})
	u.wantPromisesKept()
	// The observer cannot tell a busy machine's slow rename from a deletion and a new release.
	if took < renameWindow/2 {
		h.Want(u.Env, "operations after a rename", u.Operations(), operations)
	}
	s.count(slipRename)
}

// isPlainlyDeployed waits for quiet, and reports whether the head is the declaration's own success.
func (u *user) isPlainlyDeployed() bool {
	u.wantPromisesKept()
	return u.Reason() == "Deployed"
}

// records returns Helm's records, oldest first.
func (a *app) records() []corev1.Secret {
	var list corev1.SecretList
	a.Must(h.Client.List(a.T.Context(), &list, client.InNamespace(a.Namespace), client.MatchingLabels{"owner": "helm"}))
	revision := func(record corev1.Secret) int { number, _ := strconv.Atoi(record.Labels["version"]); return number }
	slices.SortFunc(list.Items, func(a, b corev1.Secret) int { return cmp.Compare(revision(a), revision(b)) })
	return list.Items
}

// rollBack goes back to the oldest revision that succeeded, which may lack the claim or have it.
func (s *soak) rollBack(u *user) {
	if !u.isPlainlyDeployed() {
		return
	}
	s.calmly(func() {
		records := u.records()
		target := slices.IndexFunc(records, func(record corev1.Secret) bool { return record.Labels["status"] == "superseded" })
		if target < 0 {
			return
		}
		operations := u.Operations()
		u.annotate(v1alpha1.RollbackAnnotation, records[target].Labels["version"]+"@"+string(records[len(records)-1].UID))
		u.await("the rollback to begin", func() bool { return u.Operations() > operations })
		s.count(slipRollback)
	})
	u.wantPromisesKept()
}

// loseRecords deletes Helm's records under the running release, and then does as the status asks.
func (s *soak) loseRecords(u *user) {
	// The upgrade that takes it up would fail by design, or on a Job that has yet to expire.
	if u.values.Job || u.values.Fail || !u.isPlainlyDeployed() {
		return
	}
	operations := u.Operations()
	s.calmly(func() {
		u.ExpectLossOfRecords()
		for _, record := range u.records() {
			u.Must(client.IgnoreNotFound(h.Client.Delete(u.T.Context(), &record)))
		}
		u.await("the observer to see the records go", func() bool { return u.History() == "" || u.Operations() > operations })
	})
	u.await("the loss to be reported", func() bool { return u.Reason() == "RecordsMissing" })
	h.Want(u.Env, "operations before a person has answered", u.Operations(), operations)
	s.calmly(func() { u.annotate(v1alpha1.RetryAnnotation, fmt.Sprint("take-up-", operations)) })
	u.wantPromisesKept()
	s.count(slipRecords)
}
