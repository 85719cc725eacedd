package observer

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/devcluster/node"
)

// checkOutcome compares the records and objects with the last declaration.
func (s *story) checkOutcome(found *Violations) {
	stored := s.stored()
	if s.release == nil {
		switch keeps := len(s.declarations) > 0 && s.declarations[len(s.declarations)-1].keepsHistory; {
		case len(stored) == 1 && stored[0].unadopted && stored[0].Info.Status == statusDeployed:
			// A declaration that went before it had adopted the release has no claim on it.
		case !keeps && len(stored) > 0:
			found.add(LeavesNone, "the declaration is gone and its records are not: %s", summarize(stored))
		case keeps && (len(stored) < len(s.revisions) || (len(stored) > 0 && stored[len(stored)-1].uninstalled == 0)):
			found.add(AsDeclared, "the history was to be kept, and to end as uninstalled: %s", summarize(stored))
		}
		return
	}
	if len(stored) == 0 || stored[len(stored)-1].Info.Status != statusDeployed {
		found.add(AsDeclared, "the newest revision is not deployed: %s", summarize(stored))
		return
	}
	head := stored[len(stored)-1]
	for _, r := range stored[:len(stored)-1] {
		if r.Info.Status != statusSuperseded && r.Info.Status != statusFailed && r.Info.Status != statusUninstalled {
			found.add(OneRevision, "revision %d is %s behind revision %d", r.Version, r.Info.Status, head.Version)
		}
	}
	if to := s.wantedBack[head.uid]; to != "" {
		found.add(AsDeclared, "the rollback from revision %d to revision %s has not happened", head.Version, to)
	}
	tried, verdict := head, "Ready"
	if head.verb == verbRollback && len(stored) > 1 {
		if tried = stored[len(stored)-2]; s.wantedBack[tried.uid] == "" {
			verdict = "Stalled"
		}
	}
	if declared := s.declarations[len(s.declarations)-1].values; tried.Config != declared {
		found.add(AsDeclared, "revision %d has the values %+v, and the declaration %+v", tried.Version, tried.Config, declared)
	}
	if s.verdict != verdict {
		found.add(AsDeclared, "the Release is not %s: %s", verdict, conditionOf(s.release, "Ready").Message)
	}
	for _, declared := range head.objects {
		live := s.live[nameOf(declared)]
		if value := originOf(declared.GetLabels()).value; value != "" && value != head.Config.Value {
			found.add(AsDeclared, "%s was rendered with value %s for a revision with value %s",
				nameOf(declared), value, head.Config.Value)
		}
		switch expires := field(declared, "spec", "ttlSecondsAfterFinished") != nil; {
		case live == nil && !expires:
			found.add(AsDeclared, "%s is missing", nameOf(declared))
		case live != nil && isMarkedKept(live):
			found.add(NeedsConsent, "%s is declared again, and has not been taken up", nameOf(declared))
		case live != nil && !includes(live.Object, declared.Object):
			found.add(AsDeclared, "%s is not as revision %d has it, but as %s",
				nameOf(declared), head.Version, originOf(live.GetLabels()))
		}
	}
}

// includes reports whether live has all that declared has. The API server adds defaults to any map.
func includes(live, declared any) bool {
	switch declared := declared.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range declared {
			if !includes(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, declared, includes)
	}
	return live == declared
}

// checkLeaks finds a reason for each object to exist.
func (s *story) checkLeaks(found *Violations, starts []node.Start) {
	started, stored := startedObjects(starts), s.stored()
	for _, name := range slices.Sorted(maps.Keys(s.live)) {
		live := s.live[name]
		_, hasStarted := started[live.GetUID()]
		switch {
		case live.GetDeletionTimestamp() != nil:
			found.add(LeavesNone, "%s is stuck in deletion, with finalizers %v", name, live.GetFinalizers())
		case isDeclaration(live.GetKind()) || isRecord(live) || isFixture(live):
		case slices.ContainsFunc(live.GetFinalizers(), isPawls):
			found.add(LeavesNone, "%s still has the finalizers %v", name, live.GetFinalizers())
		case metav1.GetControllerOf(live) != nil:
			// A Job's pod is the garbage collector's, which can miss the Job's end in a restart of the API server.
		case runsPods(live) && !hasStarted:
			found.add(LeavesNone, "%s is a copy that never started", name)
		case len(stored) > 0 && stored[len(stored)-1].uninstalled == 0 && stored[len(stored)-1].has(name), s.isKeptHook(live):
		case live.GetKind() == kindClaim && slices.ContainsFunc(s.revisions, func(r *revision) bool { return r.has(name) }):
			s.checkKept(found, live)
		default:
			found.add(LeavesNone, "%s has leaked: %s", name, originOf(live.GetLabels()))
		}
	}
}

func isPawls(finalizer string) bool { return strings.HasPrefix(finalizer, "pawl.dev/") }

// isFixture reports whether an object belongs to no release: the namespace, what Kubernetes puts in it, or a file of crds/.
func isFixture(live *object) bool {
	return live.GetKind() == kindNamespace || nameOf(live) == "ConfigMap kube-root-ca.crt" ||
		(live.GetKind() == kindCRD && live.GetAnnotations()["meta.helm.sh/release-name"] == "")
}

// isKeptHook reports whether an object is a hook that Helm's policies leave behind. The chart's hooks never fail.
func (s *story) isKeptHook(live *object) bool {
	name, from := nameOf(live), originOf(live.GetLabels())
	return slices.ContainsFunc(s.revisions, func(r *revision) bool {
		return r.Config.Value == from.value && slices.ContainsFunc(r.Hooks, func(h hook) bool {
			stays := !slices.Contains(h.DeletePolicies, "hook-succeeded")
			return nameOf(h.object) == name && originOf(h.object.GetLabels()) == from && stays
		})
	})
}
