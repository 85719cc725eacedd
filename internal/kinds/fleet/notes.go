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
	"pawl.dev/pawl/internal/kinds/generator"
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
	// wanted has the releases that its bundles want, even where no set could be written.
	wanted helmReleases
	// unreached names the targeted Clusters that are out of reach.
	unreached []string
	// unconfirmed and awaited say why a set that is gone has not been deleted: for want of a person, or of another GitRepo.
	unconfirmed, awaited string
}

// noteStore holds the notes, and has each change reported.
type noteStore struct {
	mutex   sync.Mutex
	notes   map[client.ObjectKey]note
	reports generator.Queue
}

func (s *noteStore) read(repo *fleetv1.GitRepo) note {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found := s.notes[client.ObjectKeyFromObject(repo)]; found.uid == repo.UID {
		return found
	}
	return note{}
}

func (s *noteStore) write(repo *fleetv1.GitRepo, change func(*note)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key := client.ObjectKeyFromObject(repo)
	current := s.notes[key]
	if current.uid != repo.UID {
		current = note{uid: repo.UID}
	}
	if change(&current); s.notes == nil {
		s.notes = map[client.ObjectKey]note{}
	}
	s.notes[key] = current
}

// announce has a namespace's statuses brought up to date.
func (s *noteStore) announce(namespace string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.reports != nil { // When the reports start, they cover every namespace.
		s.reports.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace}}, reportDelay)
	}
}

func (s *noteStore) forget(key client.ObjectKey) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.notes, key)
}

func (s *noteStore) wakeReports(_ context.Context, reports generator.Queue) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.reports = reports
	return nil
}
