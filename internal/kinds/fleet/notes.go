package fleet

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// note is what this process has found out about one GitRepo. Losing it costs one poll and one scan.
type note struct {
	uid types.UID
	// polled is the pin that the last poll left or, if it failed, was to fill in.
	polled   pin
	polledAt time.Time
	pollErr  error

	scanned pin
	bundles []bundle.Bundle
	scanErr error

	// behindSince is when the sets began to wait for a mirror, or zero.
	behindSince time.Time
	// deletionAwaits says which other GitRepo keeps this one, which is being deleted, from uninstalling.
	deletionAwaits string
	// result is nil until the sets have been written, or that has failed.
	result *result
}

// result is the outcome of generating a GitRepo's sets.
type result struct {
	pin pin
	// err stopped all bundles, and each of problems one.
	err      error
	problems []string
	warnings []string
	// digests has that of each set that is as its bundle says, by name.
	digests map[string]string
	// claims has the releases that its bundles want, even where no set could be written.
	claims claims
	// unreached names the targeted Clusters that are out of reach.
	unreached []string
	// unconfirmed and awaited say why a set that is gone has not been deleted: for want of a person, or of another GitRepo.
	unconfirmed, awaited string
}

// notebook holds the notes, and has each change reported.
type notebook struct {
	mutex   sync.Mutex
	notes   map[client.ObjectKey]note
	reports queue
}

func (b *notebook) read(repo *fleetv1.GitRepo) note {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if found := b.notes[client.ObjectKeyFromObject(repo)]; found.uid == repo.UID {
		return found
	}
	return note{}
}

func (b *notebook) write(repo *fleetv1.GitRepo, change func(*note)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	key := client.ObjectKeyFromObject(repo)
	current := b.notes[key]
	if current.uid != repo.UID {
		current = note{uid: repo.UID}
	}
	if change(&current); b.notes == nil {
		b.notes = map[client.ObjectKey]note{}
	}
	b.notes[key] = current
}

// announce has a namespace's statuses brought up to date.
func (b *notebook) announce(namespace string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.reports != nil { // When the reports start, they cover every namespace.
		wakeReport(b.reports, namespace)
	}
}

func (b *notebook) forget(key client.ObjectKey) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.notes, key)
}

func (b *notebook) wakeReports(_ context.Context, reports queue) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.reports = reports
	return nil
}

func wakeReport(reports queue, namespace string) {
	reports.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace}}, reportDelay)
}
