package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"pawl.dev/pawl/internal/kube/manifest"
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

// isPermanent reports whether it is a stable API of Kubernetes itself, which is never withdrawn.
func (r Resource) isPermanent() bool {
	return manifest.IsBuiltIn(schema.GroupKind{Group: r.Group}) && strings.Trim(r.Version, "v0123456789") == ""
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
	// tag is the ETag of the list of API groups, if it had one.
	tag string
}

// catalog keeps the current snapshot.
type catalog struct {
	client *discovery.DiscoveryClient
	// changed is when the set of APIs was last seen to change, in Unix nanoseconds.
	changed atomic.Int64
	// unwatched is set if no watch tells of that. doubted is then when there was last a reason to ask.
	unwatched bool
	doubted   atomic.Int64

	mutex    sync.Mutex
	snapshot *Snapshot
	// confirmed is when the snapshot was last known to be right.
	confirmed time.Time
}

func (c *catalog) invalidate() { c.changed.Store(time.Now().UnixNano()) }

func (c *catalog) doubt() { c.doubted.Store(time.Now().UnixNano()) }

// latest returns a snapshot that shows each change of a CRD or APIService so far.
func (c *catalog) latest(ctx context.Context) (*Snapshot, error) {
	if c.unwatched && c.mayBeOutdated(ctx) {
		return c.current(ctx, 0)
	}
	return c.current(ctx, snapshotLifetime)
}

// mayBeOutdated stands in for two watches, with one request that has an empty answer unless the APIs have changed.
func (c *catalog) mayBeOutdated(ctx context.Context) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	if c.snapshot == nil || (c.confirmed.UnixNano() > c.doubted.Load() && now.Sub(c.confirmed) < discoveryLag) {
		return false
	}
	var status int
	if c.snapshot.tag != "" {
		c.client.RESTClient().Get().AbsPath("/apis").SetHeader("Accept", discovery.AcceptV2+","+discovery.AcceptV1).
			SetHeader("If-None-Match", c.snapshot.tag).Do(ctx).StatusCode(&status)
	}
	if status == http.StatusNotModified {
		c.confirmed = now
	}
	return status != http.StatusNotModified
}

// tagReader puts the ETag of the list of API groups where a request's context says, since the discovery client drops it.
type tagReader struct{ next http.RoundTripper }

func (t tagReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if tag, wanted := request.Context().Value(tagKey{}).(*string); wanted && err == nil && path.Base(request.URL.Path) == "apis" {
		*tag = response.Header.Get("ETag")
	}
	return response, err
}

type tagKey struct{}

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
	c.snapshot, c.confirmed = snapshot, snapshot.began
	return snapshot, nil
}

func discover(ctx context.Context, client *discovery.DiscoveryClient) (*Snapshot, error) {
	snapshot := &Snapshot{resources: map[schema.GroupVersionKind]Resource{}, unavailable: map[string]bool{}, began: time.Now()}
	var err error
	if snapshot.Version, err = client.ServerVersionWithContext(ctx); err != nil {
		return nil, err
	}
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(context.WithValue(ctx, tagKey{}, &snapshot.tag))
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
	if snapshot != nil {
		if resource, found := snapshot.resources[kind]; found && (kind.Version != "" || (c.unwatched && resource.isPermanent())) {
			return resource, nil
		}
	}
	snapshot, err := c.latest(ctx)
	if err == nil && snapshot.resources[kind] == (Resource{}) {
		snapshot, err = c.current(ctx, missPause)
	}
	if err != nil {
		return Resource{}, err
	}
	if resource, found := snapshot.resources[kind]; found {
		return resource, nil
	}
	cause := ErrUnknownKind
	if snapshot.unavailable[kind.Group] {
		cause = ErrGroupUnavailable
	}
	return Resource{}, fmt.Errorf("%s in %s: %w", kind.Kind, strings.Trim(kind.Group+"/"+kind.Version, "/"), cause)
}
