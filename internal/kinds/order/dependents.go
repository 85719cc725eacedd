package order

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/release"
)

const maxNamed = 5

// Dependents returns a blocker while installed declarations must go before Self does.
func (t *Turn) Dependents(ctx context.Context) (*release.Blocker, error) {
	dependents, err := dependentsOf(ctx, t.Front, t.Cached, t.Self)
	if err != nil {
		return nil, err
	}
	blocker := &release.Blocker{Reason: release.ReasonDependentsRemain}
	var names []string
	for _, dependent := range dependents {
		if holds, err := t.isHeldBy(ctx, dependent); err != nil {
			return nil, err
		} else if !holds {
			continue
		}
		if names = append(names, Name(dependent, t.Self)); dependent.GetNamespace() != t.Self.GetNamespace() {
			blocker.Recheck = unseenRecheck // It may lose the right.
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	blocker.Message = fmt.Sprintf(
		"waiting to uninstall until no %s depends on this one: %s; delete those, or take this one out of their dependsOn",
		t.Front.Kind().Kind, strings.Join(names, ", "))
	return blocker, nil
}

func (t *Turn) isHeldBy(ctx context.Context, dependent client.Object) (bool, error) {
	if !slices.Contains(dependent.GetFinalizers(), t.Front.Kind().Finalizer) {
		return false, nil
	}
	needed, err := Dependencies(ctx, t.Front, t.Cached, dependent)
	if err != nil || !slices.ContainsFunc(needed, func(other client.Object) bool { return isSame(other, t.Self) }) {
		return false, err
	}
	if dependent.GetDeletionTimestamp() != nil {
		// In a cycle no order is right, and waiting would never end.
		if cycle, err := t.pathTo(ctx, t.Self, dependent, map[client.ObjectKey]bool{}); err != nil || cycle != nil {
			return false, err
		}
	}
	// A reader has no say in a declaration's end. This is the right that Kubernetes asks of whoever blocks an owner's deletion.
	refusal, err := t.refusal(ctx, dependent,
		right{verb: "update", subresource: "finalizers", namespace: t.Self.GetNamespace(), name: t.Self.GetName()})
	return refusal == "" && err == nil, err
}
