package prepare

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

var (
	clusterRole        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	clusterRoleBinding = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}
	crdResource        = schema.GroupResource{Group: manifest.CRD.Group, Resource: "customresourcedefinitions"}
)

// checkKinds refuses a kind that the cluster does not serve, unless the operation itself may bring it. The write
// of such an object is then tried until the timeout.
//
// A hook gets the benefit of any doubt, since Helm looks for its kind only when it is due. An ordinary object
// needs evidence: it is far more often of a kind that another release has yet to install.
func (c *checker) checkKinds(ctx context.Context) error {
	before, after := c.hooksIn(records.PreHooks), c.hooksIn(records.PostHooks, records.Test)
	inOrder := slices.Concat(before, c.draft.Objects, after)
	supplied := manifest.ServedKinds(slices.Concat(c.draft.CRDs.afterwards(), inOrder))
	firstProgram := slices.IndexFunc(inOrder, runsProgram)
	judged := map[schema.GroupVersionKind]bool{}
	for i, object := range inOrder {
		kind, isHook := object.GroupVersionKind(), i < len(before) || i >= len(before)+len(c.draft.Objects)
		if supplied[kind] || judged[kind] || (isHook && !c.Intent.Preflight) {
			continue
		}
		_, err := c.Cluster.Resource(ctx, kind)
		unknown := errors.Is(err, cluster.ErrUnknownKind) || (isHook && errors.Is(err, cluster.ErrGroupUnavailable))
		mayArrive := unknown && mayBeAdded(kind.GroupKind()) && !supplied[kind.GroupKind().WithVersion("")]
		if isHook && mayArrive && firstProgram >= 0 && firstProgram < i {
			continue
		}
		if err != nil && (isHook || !mayArrive || !registers(before, c.draft.Objects, kind)) {
			return fmt.Errorf("the chart needs %w", err)
		}
		judged[kind] = true
	}
	return nil
}

// mayBeAdded is false for the API groups that only Kubernetes can serve.
func mayBeAdded(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !manifest.IsBuiltIn(kind)
}

// runsProgram takes any custom resource for one that an operator turns into pods.
func runsProgram(object *manifest.Object) bool {
	kind := manifest.KindOf(object)
	isWorkload := kind == manifest.Pod || kind.Group == "apps" || kind.Group == "batch"
	return isWorkload || kind == manifest.APIService || manifest.IsThirdParty(kind)
}

// registers reports whether a manifest, with the hooks before it, is made to add a kind. It has the kind's APIService, or a hook
// that speaks of CRDs, or lets a program write those: a hook, or else an operator, which also has rights to the kind's group.
func registers(hooks, objects []*manifest.Object, kind schema.GroupVersionKind) bool {
	onTopic := regexp.MustCompile(`(?i)\bcrds?\b|customresourcedefinition|` + regexp.QuoteMeta(kind.Group))
	if slices.ContainsFunc(hooks, func(hook *manifest.Object) bool {
		spec := manifest.PodSpec(hook)
		return spec != nil && onTopic.MatchString(fmt.Sprint(hook.GetName(), " ", spec.Object))
	}) {
		return true
	}
	var writesCRDs, knowsGroup, hasProgram bool
	for _, object := range slices.Concat(hooks, objects) {
		hasProgram = hasProgram || (runsProgram(object) && manifest.KindOf(object).Group != kind.Group)
		switch objectKind := manifest.KindOf(object); {
		case objectKind == manifest.APIService && object.GetName() == kind.Version+"."+kind.Group:
			return true
		case objectKind == clusterRoleBinding && manifest.Text(object, "roleRef", "name") == "cluster-admin":
			writesCRDs, knowsGroup = true, true
		case objectKind.Group == rbacv1.GroupName:
			knowsGroup = knowsGroup || manifest.Allows(object, "", schema.GroupResource{Group: kind.Group})
			writesCRDs = writesCRDs || (objectKind == clusterRole && manifest.Allows(object, "create", crdResource))
		}
	}
	return writesCRDs && (slices.ContainsFunc(hooks, runsProgram) || (hasProgram && knowsGroup))
}
