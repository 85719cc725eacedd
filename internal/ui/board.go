package ui

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/releaseset"
)

// board holds the latest rows, which the watches write and every open page reads.
type board struct {
	mutex sync.Mutex
	// rows, sets and clusters are keyed by idOf.
	rows     map[string]json.RawMessage
	sets     map[string]storedSet
	clusters map[string]*v1alpha1.Cluster
	// outdated are the sets whose rows must be made again. That waits for a reader, since it takes every Cluster.
	outdated map[string]bool
	// notices are keyed by kind.
	notices map[string]notice
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// storedSet is a ReleaseSet with all of its row that does not depend on Clusters.
type storedSet struct {
	*v1alpha1.ReleaseSet
	row row
}

// notice says why the rows of a kind are incomplete.
type notice struct {
	// Stale is set while the rows are not being kept up to date.
	Stale bool   `json:"stale,omitempty"`
	Text  string `json:"text,omitempty"`
	// Forbidden is the plural of a kind that the user may not list.
	Forbidden string `json:"forbidden,omitempty"`
}

func newBoard() *board {
	return &board{
		rows: map[string]json.RawMessage{}, sets: map[string]storedSet{}, clusters: map[string]*v1alpha1.Cluster{},
		outdated: map[string]bool{}, notices: map[string]notice{}, changed: make(chan struct{}),
	}
}

func (b *board) edit(change func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *board) put(kind watchedKind, object client.Object) {
	b.edit(func() { b.store(kind, object) })
}

func (b *board) remove(kind watchedKind, object client.Object) {
	b.edit(func() { b.drop(idOf(kind.name, object)) })
}

// replace makes objects the only ones of their kind.
func (b *board) replace(kind watchedKind, objects []client.Object) {
	b.edit(func() {
		ids := slices.AppendSeq(slices.Collect(maps.Keys(b.rows)), maps.Keys(b.sets))
		for _, id := range slices.AppendSeq(ids, maps.Keys(b.clusters)) {
			if strings.HasPrefix(id, kind.name+"/") {
				b.drop(id)
			}
		}
		for _, object := range objects {
			b.store(kind, object)
		}
	})
}

func (b *board) notify(kind watchedKind, about notice) {
	b.edit(func() { b.notices[kind.name] = about })
}

func (b *board) store(kind watchedKind, object client.Object) {
	id := idOf(kind.name, object)
	switch typed := object.(type) {
	case *v1alpha1.ReleaseSet:
		b.sets[id], b.outdated[id] = storedSet{typed, describe(kind.reporter, object)}, true
	case *v1alpha1.Cluster:
		if known := b.clusters[id]; known == nil || !maps.Equal(known.Labels, typed.Labels) {
			b.outdateSets(typed.Namespace)
		}
		b.clusters[id] = typed
	default:
		b.rows[id], _ = json.Marshal(describe(kind.reporter, object)) // A row holds only plain values.
	}
}

func (b *board) drop(id string) {
	if cluster := b.clusters[id]; cluster != nil {
		b.outdateSets(cluster.Namespace)
	}
	delete(b.rows, id)
	delete(b.sets, id)
	delete(b.clusters, id)
	delete(b.outdated, id)
}

func (b *board) outdateSets(namespace string) {
	for id, set := range b.sets {
		if set.Namespace == namespace {
			b.outdated[id] = true
		}
	}
}

func (b *board) describeOutdated() {
	if len(b.outdated) == 0 {
		return
	}
	byNamespace := map[string][]*v1alpha1.Cluster{}
	for _, id := range slices.Sorted(maps.Keys(b.clusters)) {
		cluster := b.clusters[id]
		byNamespace[cluster.Namespace] = append(byNamespace[cluster.Namespace], cluster)
	}
	for id := range b.outdated {
		set := b.sets[id]
		set.row.Stages, _ = releaseset.Stages(set.ReleaseSet, byNamespace[set.Namespace]) // Its status tells of a bad selector.
		b.rows[id], _ = json.Marshal(set.row)                                             // A row holds only plain values.
	}
	clear(b.outdated)
}

// update is one line of the stream.
type update struct {
	// Scope comes with the first line, whose rows are all that there are.
	Scope *Scope `json:"scope,omitempty"`
	// Rows maps an id to its new row, or to null if it is gone.
	Rows    map[string]json.RawMessage `json:"rows"`
	Notices []notice                   `json:"notices"`
}

// catchUp returns what differs from the rows that a page has, and enters that in them. A slow page
// therefore holds up nobody and misses nothing. The channel is closed at the next change.
func (b *board) catchUp(has map[string]json.RawMessage) (update, <-chan struct{}) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.describeOutdated()
	news := update{Rows: map[string]json.RawMessage{}, Notices: []notice{}}
	for id, latest := range b.rows {
		if !bytes.Equal(has[id], latest) {
			has[id], news.Rows[id] = latest, latest
		}
	}
	for id := range has {
		if b.rows[id] == nil {
			delete(has, id)
			news.Rows[id] = nil
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(b.notices)) {
		if about := b.notices[kind]; about != (notice{}) && !slices.Contains(news.Notices, about) {
			news.Notices = append(news.Notices, about)
		}
	}
	return news, b.changed
}
