package k0s

import (
	"context"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"pawl.dev/pawl/api/k0s/v1beta1"
)

// NamedRepository is an entry of spec.extensions.helm.repositories.
type NamedRepository struct {
	Name string
	v1beta1.Repository
}

// RepositoryList is in the configuration's order.
type RepositoryList []NamedRepository

// For returns the last repository that serves a chartName, or nil. A registry goes by its host, and others by name.
func (l RepositoryList) For(chartName string) *v1beta1.Repository {
	name, _, _ := strings.Cut(chartName, "/")
	form := formOf(chartName)
	for _, candidate := range slices.Backward(l) {
		serves := form == inRepository && candidate.Name == name
		if formOf(candidate.URL) == inRegistry {
			serves = form == inRegistry && sameHost(candidate.URL, chartName)
		}
		if serves {
			return candidate.DeepCopy()
		}
	}
	return nil
}

func sameHost(one, other string) bool {
	a, errA := url.Parse(one)
	b, errB := url.Parse(other)
	return errA == nil && errB == nil && strings.EqualFold(a.Host, b.Host)
}

// Repositories passes the configured list from the generator to the front end.
type Repositories struct {
	list   atomic.Pointer[RepositoryList]
	once   sync.Once
	loaded chan struct{}
}

// NewRepositories returns a list whose readers wait for the first Set, so that a restart fails no Chart.
func NewRepositories() *Repositories { return &Repositories{loaded: make(chan struct{})} }

// Set replaces the list, and returns whether a reader may have seen a different one.
func (r *Repositories) Set(list RepositoryList) (changed bool) {
	before := r.list.Swap(&list)
	r.once.Do(func() { close(r.loaded) })
	return before != nil && !reflect.DeepEqual(*before, list)
}

func (r *Repositories) get(ctx context.Context) (RepositoryList, error) {
	select {
	case <-r.loaded:
		return *r.list.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
