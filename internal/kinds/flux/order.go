package flux

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/order"
	"pawl.dev/pawl/internal/kube/expression"
	"pawl.dev/pawl/internal/release"
)

// DependsOn implements kinds.Ordered. helm-controller lets anyone wait for any HelmRelease, even with
// --no-cross-namespace-refs. That tells only whether it is ready, but a readyExpr can read all of it, and so needs the right to.
func (f *FrontEnd) DependsOn(object client.Object) (entries []kinds.Dependency) {
	for _, entry := range object.(*helmv2.HelmRelease).Spec.DependsOn {
		entries = append(entries, kinds.Dependency{
			Dependency:  v1alpha1.Dependency{Namespace: entry.Namespace, Name: entry.Name},
			Conditional: entry.ReadyExpr != "", Open: entry.ReadyExpr == "" || f.trusts(object.GetNamespace()),
		})
	}
	return entries
}

// Blocker implements kinds.Ordered. As in Flux, no uninstall waits, and a cycle matters only once one of its members must.
func (f *FrontEnd) Blocker(ctx context.Context, peers kinds.Peers, object client.Object, _ string) (*release.Blocker, error) {
	declared, turn := object.(*helmv2.HelmRelease), order.Turn{Peers: peers, Front: f, Self: object}
	if declared.DeletionTimestamp != nil {
		return nil, nil
	}
	blocker, err := turn.Await(ctx, func(i int, other client.Object) *release.Blocker {
		if why := f.unreadiness(declared, declared.Spec.DependsOn[i].ReadyExpr, other.(*helmv2.HelmRelease)); why != "" {
			return &release.Blocker{Message: why}
		}
		return nil
	})
	if blocker == nil {
		return nil, err
	}
	if cycle, err := turn.Cycle(ctx); cycle != nil || err != nil {
		return cycle, err
	}
	return blocker, nil
}

// unreadiness says why self cannot rely on other, or returns "". It gives no reason of other's, which may be another tenant's.
func (f *FrontEnd) unreadiness(self *helmv2.HelmRelease, readyExpr string, other *helmv2.HelmRelease) string {
	if readyExpr != "" {
		switch holds, err := evalReadyExpr(readyExpr, self, other); {
		case err != nil:
			return "cannot be judged by its readyExpr: " + err.Error()
		case !holds:
			return "does not meet its readyExpr"
		case !f.Gates[GateAdditiveDependencies]:
			return ""
		}
	}
	status := other.Status
	holds := func(condition string) bool { return meta.IsStatusConditionTrue(status.Conditions, condition) }
	// Ready stands while the next revision is being prepared.
	if status.ObservedGeneration != other.Generation || !holds(v1alpha1.ConditionReady) || holds(v1alpha1.ConditionReconciling) {
		return "is not Ready"
	}
	return ""
}

func compileReadyExpr(text string) (*expression.Condition, error) {
	return expression.Compile(text, "self", "dep")
}

func evalReadyExpr(text string, self, dep *helmv2.HelmRelease) (bool, error) {
	condition, err := compileReadyExpr(text)
	if err != nil {
		return false, err
	}
	variables := map[string]any{}
	for name, object := range map[string]*helmv2.HelmRelease{"self": self, "dep": dep} {
		if variables[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(object); err != nil {
			return false, err
		}
	}
	return condition.Eval(variables)
}

// checkReadyExprs refuses the first that does not compile.
func checkReadyExprs(entries []helmv2.Dependency) error {
	for i, entry := range entries {
		if entry.ReadyExpr == "" {
			continue
		}
		if _, err := compileReadyExpr(entry.ReadyExpr); err != nil {
			return fault.Permanent(reasonInvalidCEL, "correct spec.dependsOn[%d].readyExpr: %w", i, err)
		}
	}
	return nil
}
