package fleet

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
)

// note is what this process has found out about one owner. Losing it costs one poll and one scan.
type note struct {
	uid types.UID
	// polled is the pin that the last poll left or, if it failed, was to fill in.
	polled   pin
	polledAt time.Time
	pollErr  error

	// defaulted names the Secrets that it reads once it has its defaults.
	defaulted []string

	scanned pin
	bundles []bundle.Bundle
	scanErr error

	// behindSince is when the sets began to wait for a mirror, or zero.
	behindSince time.Time
	// deletionAwaits says which other owner keeps this one, which is being deleted, from uninstalling.
	deletionAwaits string
	// result is nil until the sets have been written, or that has failed.
	result *result
}

// result is the outcome of generating an owner's sets.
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
	// unconfirmed and awaited say why a set that is gone has not been deleted: for want of a person, or of another owner.
	unconfirmed, awaited string
}

type noteKey struct {
	kind *OwnerKind
	client.ObjectKey
}

// noteStore holds the notes, and has each change reported.
type noteStore struct {
	mutex   sync.Mutex
	notes   map[noteKey]note
	reports generator.Queue
}

func (s *noteStore) read(owner *Owner) note {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found := s.notes[noteKey{owner.Kind, owner.key()}]; found.uid == owner.UID {
		return found
	}
	return note{}
}

func (s *noteStore) write(owner *Owner, change func(*note)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key := noteKey{owner.Kind, owner.key()}
	current := s.notes[key]
	if current.uid != owner.UID {
		current = note{uid: owner.UID}
	}
	if change(&current); s.notes == nil {
		s.notes = map[noteKey]note{}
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

func (s *noteStore) forget(kind *OwnerKind, key client.ObjectKey) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.notes, noteKey{kind, key})
}

func (s *noteStore) wakeReports(_ context.Context, reports generator.Queue) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.reports = reports
	return nil
}
