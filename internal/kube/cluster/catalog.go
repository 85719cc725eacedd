package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

const (
	// discoveryLag is how long discovery may trail a change of a CRD or APIService.
	discoveryLag = time.Second
	// snapshotLifetime catches changes that no watch reports, such as a cluster upgrade.
	snapshotLifetime = 5 * time.Minute
	// missPause keeps a kind that does not exist from causing a discovery for each object.
	missPause = 200 * time.Millisecond
)

// ErrUnknownKind means that the cluster does not serve a kind.
var ErrUnknownKind = errors.New("the cluster does not serve this kind")

// ErrGroupUnavailable means that the server behind an API group is down, so its objects cannot be seen.
var ErrGroupUnavailable = errors.New("the server behind this API group is unavailable")

// Resource says where the objects of a kind are served.
type Resource struct {
	schema.GroupVersionResource
	Namespaced bool
	// HasStatus is set if it has a status subresource, which suggests a controller that reports.
	HasStatus bool
}

// Snapshot is what a cluster serves at one time.
type Snapshot struct {
	Version *version.Info
	// APIVersions lists each "group/version" and "group/version/Kind", as charts expect.
	APIVersions []string

	// resources also holds each kind under the empty version, for the preferred one.
	resources   map[schema.GroupVersionKind]Resource
	unavailable map[string]bool
	// began and ended bound the time in which the cluster was asked.
	began, ended time.Time
}

// catalog keeps the current snapshot.
type catalog struct {
	client *discovery.DiscoveryClient
	// changed is when the set of APIs was last seen to change, in Unix nanoseconds.
	changed atomic.Int64

	mutex    sync.Mutex
	snapshot *Snapshot
}

func (c *catalog) invalidate() { c.changed.Store(time.Now().UnixNano()) }

// current returns a snapshot that is no older than maxAge.
func (c *catalog) current(ctx context.Context, maxAge time.Duration) (*Snapshot, error) {
	asked := time.Now()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.snapshot != nil && asked.Sub(c.snapshot.ended) < maxAge {
		changed := time.Unix(0, c.changed.Load())
		settled := changed.Add(discoveryLag)
		// One taken just after a change serves only until discovery must have caught up.
		if c.snapshot.began.After(settled) || (c.snapshot.began.After(changed) && asked.Before(settled)) {
			return c.snapshot, nil
		}
	}
	snapshot, err := discover(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("ask the cluster for its APIs: %w", err)
	}
	c.snapshot = snapshot
	return snapshot, nil
}

func discover(ctx context.Context, client *discovery.DiscoveryClient) (*Snapshot, error) {
	snapshot := &Snapshot{resources: map[schema.GroupVersionKind]Resource{}, unavailable: map[string]bool{}, began: time.Now()}
	var err error
	if snapshot.Version, err = client.ServerVersionWithContext(ctx); err != nil {
		return nil, err
	}
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for groupVersion := range partial.Groups {
			snapshot.unavailable[groupVersion.Group] = true
		}
	} else if err != nil {
		return nil, err
	}
	apiVersions, preferred := map[string]bool{}, map[string]bool{}
	for _, group := range groups {
		preferred[group.PreferredVersion.GroupVersion] = true
		for _, served := range group.Versions {
			apiVersions[served.GroupVersion] = true
		}
	}
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		names := map[string]bool{}
		for _, served := range list.APIResources {
			names[served.Name] = true
		}
		for _, served := range list.APIResources {
			apiVersions[list.GroupVersion+"/"+served.Kind] = true
			if strings.Contains(served.Name, "/") {
				continue
			}
			resource := Resource{groupVersion.WithResource(served.Name), served.Namespaced, names[served.Name+"/status"]}
			snapshot.resources[groupVersion.WithKind(served.Kind)] = resource
			anyVersion := schema.GroupVersionKind{Group: groupVersion.Group, Kind: served.Kind}
			if _, known := snapshot.resources[anyVersion]; !known || preferred[list.GroupVersion] {
				snapshot.resources[anyVersion] = resource
			}
		}
	}
	snapshot.APIVersions = slices.Sorted(maps.Keys(apiVersions))
	snapshot.ended = time.Now()
	return snapshot, nil
}

// resource looks a kind up. An empty version stands for any.
func (c *catalog) resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	c.mutex.Lock()
	snapshot := c.snapshot
	c.mutex.Unlock()
	// A kind does not move, so a hit in an outdated snapshot is good. A miss is not.
	if snapshot != nil && kind.Version != "" {
		if resource, found := snapshot.resources[kind]; found {
			return resource, nil
		}
	}
	for _, maxAge := range []time.Duration{snapshotLifetime, missPause} {
		var err error
		if snapshot, err = c.current(ctx, maxAge); err != nil {
			return Resource{}, err
		}
		if resource, found := snapshot.resources[kind]; found {
			return resource, nil
		}
	}
	cause := ErrUnknownKind
	if snapshot.unavailable[kind.Group] {
		cause = ErrGroupUnavailable
	}
	return Resource{}, fmt.Errorf("%s in %s: %w", kind.Kind, strings.Trim(kind.Group+"/"+kind.Version, "/"), cause)
}
