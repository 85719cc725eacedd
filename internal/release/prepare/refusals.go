package prepare

import (
	"context"
	"errors"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/remedy"
)

// weigh returns nil for a refusal that the operation itself may lift. A dry run sees the cluster as it is,
// and the real write comes after the hooks, and after the objects that Helm puts first.
func (t *trial) weigh(ctx context.Context, a attempt, refusal error) error {
	switch bySchema := cluster.IsInvalid(refusal) || errors.Is(refusal, cluster.ErrSchemaBehind); {
	case bySchema && !manifest.IsBuiltIn(manifest.KindOf(a.object)) && t.hooksMayUpdateCRDs(ctx):
		return nil
	case refusal == nil, cluster.IsInvalid(refusal), cluster.IsRace(refusal):
		return refusal
	case !cluster.IsRejected(refusal) && !cluster.IsObstructed(refusal): // It is none, but Pawl's own verdict, or an outage.
		return refusal
	case !t.Intent.Preflight, cluster.RefusesDryRun(refusal), cluster.IsLagging(refusal):
		return nil
	case cluster.IsUnauthorized(refusal):
		return refusal
	case cluster.IsNamespaceMissing(refusal):
		return t.weighNamespace(ctx, a.object.GetNamespace())
	case cluster.IsTaken(refusal):
		if a.isHook { // Its forerunner may have that address, and makes way.
			return t.weigh(ctx, a, t.Cluster.CheckCreate(ctx, WithoutAddresses(a.object)))
		}
		if holders, err := t.services.Holders(ctx, a.object); err != nil || len(holders) > 0 {
			return err
		}
	case cluster.IsAdmissionRefusal(refusal):
		return t.weighAdmission(ctx, a, refusal)
	case cluster.IsObstructed(refusal):
		return nil // This very upgrade may be the repair of a broken webhook.
	}
	return refusal
}

func (t *trial) hooksMayUpdateCRDs(ctx context.Context) bool {
	kind := manifest.CRD.WithVersion("v1")
	return t.hooksMay(ctx, "patch", kind) || t.hooksMay(ctx, "update", kind)
}

func (t *trial) weighNamespace(ctx context.Context, name string) error {
	isIt := func(object *manifest.Object) bool {
		return manifest.KindOf(object) == manifest.Namespace && object.GetName() == name
	}
	// An operator may make it for one of its objects.
	mayMake := func(object *manifest.Object) bool {
		return isIt(object) || !manifest.IsBuiltIn(manifest.KindOf(object))
	}
	if slices.ContainsFunc(t.changing, mayMake) || t.hooksMay(ctx, "create", manifest.Namespace.WithVersion("v1")) {
		return nil
	}
	return fault.Transient(release.ReasonNamespaceMissing,
		"the chart has objects in namespace %s, which does not exist; create it, or correct the chart's values", name)
}

// consulted are the kinds that the API server's own admission plugins look at.
var consulted = []string{"LimitRange", "Namespace", "PriorityClass", "ResourceQuota", "RuntimeClass", "StorageClass"}

func (t *trial) weighAdmission(ctx context.Context, a attempt, refusal error) error {
	kind := manifest.KindOf(a.object)
	bears := func(other *manifest.Object) bool { return slices.Contains(consulted, other.GetKind()) }
	switch binding := cluster.DenyingBinding(refusal); {
	case binding != "":
		bears = t.bearsOnPolicy(ctx, binding)
	case cluster.IsDenied(refusal):
		bears = t.bearsOnWebhook(a.object, refusal)
	case cluster.IsOverQuota(refusal): // Another may shrink, and a hook makes way for itself.
		bears = func(other *manifest.Object) bool {
			return other.GetKind() == "ResourceQuota" || (manifest.KindOf(other) == kind && t.existing[manifest.KeyOf(other)])
		}
	}
	isOther := func(other *manifest.Object) bool { return other != a.object && bears(other) }
	switch {
	case slices.ContainsFunc(t.changing, isOther), a.isHook && cluster.IsOverQuota(refusal),
		t.hooksMay(ctx, "patch", manifest.Namespace.WithVersion("v1")): // Its labels choose the rules.
		return nil
	case cluster.IsOverQuota(refusal), cluster.IsNamespaceTerminating(refusal): // Time may cure these.
		return refusal
	}
	return fault.Permanent(release.ReasonRejected,
		"%w; correct the chart or its values, or %s", refusal, remedy.SkipPreflight)
}

const admissionGroup = "admissionregistration.k8s.io"

// bearsOnPolicy is exact: a policy sees only the object, its namespace and the binding's parameters.
func (t *trial) bearsOnPolicy(ctx context.Context, name string) func(*manifest.Object) bool {
	// Of one that cannot be read, nothing is sure.
	binding, _ := t.Own.Get(ctx, manifest.Key{Group: admissionGroup, Kind: "ValidatingAdmissionPolicyBinding", Name: name})
	return func(other *manifest.Object) bool {
		switch kind := manifest.KindOf(other); {
		case binding == nil, kind == manifest.Namespace:
			return true
		case kind.Group == admissionGroup:
			return other.GetName() == name || other.GetName() == manifest.Text(binding, "spec", "policyName") ||
				strings.HasPrefix(kind.Kind, "Mutating")
		}
		return manifest.Field(binding, "spec", "paramRef", "selector") != nil ||
			manifest.Text(binding, "spec", "paramRef", "name") == other.GetName()
	}
}

// bearsOnWebhook must guess, since a webhook may look anything up. It takes what the
// denial mentions, a new object that the denied one names, and the chart's own webhook.
func (t *trial) bearsOnWebhook(denied *manifest.Object, denial error) func(*manifest.Object) bool {
	isConfiguration := func(object *manifest.Object) bool { return manifest.KindOf(object).Group == admissionGroup }
	_, said, _ := strings.Cut(strings.ToLower(denial.Error()), "denied the request")
	words := strings.FieldsFunc(said, func(r rune) bool { return r != '-' && (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	owned := slices.ContainsFunc(t.draft.Everything(), isConfiguration)
	return func(other *manifest.Object) bool {
		name, kind := other.GetName(), other.GetKind()
		return owned || kind == manifest.Namespace.Kind ||
			(kind != denied.GetKind() && slices.Contains(words, strings.ToLower(kind))) ||
			(name != denied.GetName() && slices.Contains(words, name)) ||
			(!t.existing[manifest.KeyOf(other)] && refersTo(denied.Object, name, name == denied.GetName()))
	}
}

// refersTo reports whether a text in a tree is name. An object repeats its own name in its labels, selectors and containers.
func refersTo(tree any, name string, isOwn bool) bool {
	switch tree := tree.(type) {
	case map[string]any:
		for key, field := range tree {
			if (!isOwn || !slices.Contains([]string{"metadata", "selector", "containers"}, key)) && refersTo(field, name, isOwn) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(tree, func(item any) bool { return refersTo(item, name, isOwn) })
	case string:
		return tree == name
	}
	return false
}
