package observer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

type object = unstructured.Unstructured

const (
	kindSecret    = "Secret"
	kindJob       = "Job"
	kindPod       = "Pod"
	kindClaim     = "PersistentVolumeClaim"
	kindNamespace = "Namespace"
	kindCRD       = "CustomResourceDefinition"
)

type kind struct {
	name     string
	resource schema.GroupVersionResource
}

func (k kind) selector() string {
	if isDeclaration(k.name) {
		return "pawl.dev/cluster!=" + SpareCluster
	}
	return ""
}

// Declarations is the kind of object that declares the observed releases.
type Declarations struct {
	Kind     string
	Resource schema.GroupVersionResource
	// Namespace is set if all of them live in one. Each is then named after its release's namespace.
	Namespace string
}

// The kinds that can be observed.
var (
	Releases   = Declarations{Kind: "Release", Resource: resource("pawl.dev", "v1alpha1", "releases")}
	HelmCharts = Declarations{Kind: "HelmChart", Resource: resource("helm.cattle.io", "v1", "helmcharts")}
	Charts     = Declarations{
		Kind: "Chart", Resource: resource("helm.k0sproject.io", "v1beta1", "charts"), Namespace: "kube-system",
	}
	HelmReleases = Declarations{Kind: "HelmRelease", Resource: resource("helm.toolkit.fluxcd.io", "v2", "helmreleases")}
)

// StorageSuffix follows a release's namespace in the name of another that may hold its records.
const StorageSuffix = "-records"

func resource(group, version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
}

func isDeclaration(kind string) bool {
	return kind == Releases.Kind || kind == HelmCharts.Kind || kind == Charts.Kind || kind == HelmReleases.Kind
}

// kinds are all that the chart makes, and their surroundings.
var kinds = []kind{
	{kindSecret, resource("", "v1", "secrets")},
	{"ConfigMap", resource("", "v1", "configmaps")},
	{kindJob, resource("batch", "v1", "jobs")},
	{kindPod, resource("", "v1", "pods")},
	{kindClaim, resource("", "v1", "persistentvolumeclaims")},
	{kindNamespace, resource("", "v1", "namespaces")},
	{kindCRD, crds},
	gauges,
}

var crds = resource("apiextensions.k8s.io", "v1", "customresourcedefinitions")

// instant is a resourceVersion, which serves as the cluster's clock.
type instant uint64

func instantOf(versioned interface{ GetResourceVersion() string }) instant {
	number, _ := strconv.ParseUint(versioned.GetResourceVersion(), 10, 64)
	return instant(number)
}

// follow delivers every change. An informer would not do: after a restart of
// the API server it backs off for long enough to miss a whole operation.
func (o *Observer) follow(ctx context.Context, watched kind, version string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := o.watch(ctx, watched, &version); apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			if listed, err := o.list(ctx, watched); err == nil {
				version = listed
			}
		}
	}, pollInterval)
}

func (o *Observer) watch(ctx context.Context, watched kind, version *string) error {
	options := metav1.ListOptions{LabelSelector: watched.selector(), ResourceVersion: *version, AllowWatchBookmarks: true}
	stream, err := o.objects.Resource(watched.resource).Watch(ctx, options)
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		changed, isObject := event.Object.(*object)
		if event.Type == watch.Error || !isObject {
			return apierrors.FromObject(event.Object)
		}
		*version = changed.GetResourceVersion()
		if event.Type != watch.Bookmark {
			o.deliver(changed, event.Type == watch.Deleted)
		}
	}
	return nil
}

// list bridges a gap in a watch with the difference that it made.
func (o *Observer) list(ctx context.Context, watched kind) (version string, err error) {
	list, err := o.objects.Resource(watched.resource).List(ctx, metav1.ListOptions{LabelSelector: watched.selector()})
	if err != nil {
		return "", err
	}
	slices.SortFunc(list.Items, func(a, b object) int { return int(instantOf(&a)) - int(instantOf(&b)) })
	present := map[types.UID]bool{}
	for _, item := range list.Items {
		present[item.GetUID()] = true
	}
	o.mutex.Lock()
	subjects := slices.Collect(maps.Values(o.subjects))
	o.mutex.Unlock()
	for _, subject := range subjects {
		for _, known := range read(subject, func(story *story) []*object { return story.liveOf(watched.name) }) {
			if !present[known.GetUID()] {
				gone := known.DeepCopy()
				gone.SetResourceVersion(list.GetResourceVersion())
				o.deliver(gone, true)
			}
		}
	}
	for _, item := range list.Items {
		o.deliver(&item, false)
	}
	return list.GetResourceVersion(), nil
}

func (o *Observer) deliver(changed *object, gone bool) {
	namespace := changed.GetNamespace()
	switch changed.GetKind() {
	case kindNamespace, Charts.Kind:
		namespace = changed.GetName()
	case kindCRD:
		namespace = changed.GetLabels()[NamespaceLabel]
	case kindSecret:
		namespace = strings.TrimSuffix(namespace, StorageSuffix)
	}
	o.mutex.Lock()
	subject := o.subjects[namespace]
	o.mutex.Unlock()
	if subject == nil {
		return
	}
	changed.SetManagedFields(nil)
	subject.mutex.Lock()
	defer subject.mutex.Unlock()
	subject.story.take(changed, gone)
}

// checkCurrent returns an error unless the watches have delivered all that the API server has.
func (s *Subject) checkCurrent(ctx context.Context) error {
	for _, watched := range s.observer.kinds {
		namespaces, options := []string{s.namespace}, metav1.ListOptions{LabelSelector: watched.selector()}
		switch watched.name {
		case kindNamespace:
			namespaces[0], options.FieldSelector = "", "metadata.name="+s.namespace
		case Charts.Kind:
			namespaces[0], options.FieldSelector = Charts.Namespace, "metadata.name="+s.namespace
		case kindCRD:
			namespaces[0], options.LabelSelector = "", NamespaceLabel+"="+s.namespace
		case kindSecret:
			namespaces = slices.Compact(append(namespaces, s.storage()))
		}
		listed, seen := map[types.UID]instant{}, map[types.UID]instant{}
		for _, namespace := range namespaces {
			list, err := s.observer.metadata.Resource(watched.resource).Namespace(namespace).List(ctx, options)
			if err != nil {
				return fmt.Errorf("list each %s: %w", watched.name, err)
			}
			for _, item := range list.Items {
				listed[item.UID] = instantOf(&item)
			}
		}
		for _, known := range read(s, func(story *story) []*object { return story.liveOf(watched.name) }) {
			seen[known.GetUID()] = instantOf(known)
		}
		if !maps.Equal(listed, seen) {
			return fmt.Errorf("the watch of each %s has not caught up", watched.name)
		}
	}
	return nil
}
