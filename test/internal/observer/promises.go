package observer

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/devcluster/node"
)

func (s *story) judge(starts []node.Start) Violations {
	found := slices.Clone(s.broken)
	s.checkRevisions(&found)
	s.checkEndings(&found)
	s.checkCleanUps(&found)
	s.checkStarts(&found, starts)
	s.checkUpdates(&found)
	s.checkLosses(&found)
	s.checkOutcome(&found)
	s.checkLeaks(&found, starts)
	return found
}

// checkRevisions finds a cause for each revision: a declaration that no other
// has used, later than that of the one before, a failure to roll back, a request to, or the loss of the records.
func (s *story) checkRevisions(found *Violations) {
	unused := s.declarations
	var previous, lastDeployed *revision
	var cause declaration
	for _, r := range s.revisions {
		if previous != nil && previous.lost {
			if unused = append([]declaration{cause}, unused...); r.verb == verbInstall {
				found.add(StartsOnce, "revision %d installs a running release again", r.Version)
			}
		}
		ended := previous == nil || previous.uninstalling != 0 || previous.lost
		if continues := !ended || (previous != nil && previous.uninstalled != 0); !continues && r.Version != 1 {
			found.add(OneRevision, "revision %d follows no other", r.Version)
		} else if continues && r.Version != previous.Version+1 {
			found.add(OneRevision, "revision %d follows revision %d", r.Version, previous.Version)
		}
		if ended {
			previous, lastDeployed = nil, nil
		}
		index := slices.IndexFunc(unused, func(d declaration) bool {
			return d.values == r.Config && (r.byHelm || d.at < r.created) && (!d.renames || previous == nil)
		})
		switch {
		case r.verb == verbRollback && previous != nil && s.wantedBack[previous.uid] != "":
			wanted := s.wantedBack[previous.uid]
			isWanted := func(old *revision) bool { return strconv.Itoa(old.Version) == wanted && r.sameRender(old.record) }
			if !slices.ContainsFunc(s.revisions, isWanted) {
				found.add(OneRevision, "revision %d is not the rollback to revision %s that was asked for", r.Version, wanted)
			}
		case r.verb == verbRollback:
			if !cause.rollsBack || lastDeployed == nil || !previous.meantToFail() || !r.sameRender(lastDeployed.record) {
				found.add(OneRevision, "revision %d is not a rollback from a failure to the last deployed revision", r.Version)
			}
		case index >= 0:
			if previous != nil && cause.uid != "" && cause.line != unused[index].line {
				found.add(LeavesNone, "revision %d continues a release whose declaration was deleted", r.Version)
			}
			cause, unused = unused[index], unused[index+1:]
		case !r.byHelm || cause.uid != "":
			found.add(OneRevision, "revision %d, with value %s, answers no change of the declaration", r.Version, r.Config.Value)
		}
		if previous = r; r.deployed != 0 {
			lastDeployed = r
		}
	}
}

// declaredAt returns what was asked for at an instant. It reports false if that was nothing, or a deletion.
func (s *story) declaredAt(at instant) (declaration, bool) {
	next, _ := slices.BinarySearchFunc(s.declarations, at, func(d declaration, at instant) int { return cmp.Compare(d.at, at) })
	if next == 0 {
		return declaration{}, false
	}
	deleted, isDeleted := s.deletions[s.declarations[next-1].uid]
	return s.declarations[next-1], !isDeleted || at < deleted
}

// checkEndings makes sure that only the chart or the declaration, and never a fault, ends an operation or a release.
func (s *story) checkEndings(found *Violations) {
	var tried Values
	for _, r := range s.revisions {
		if r.verb != verbRollback {
			tried = r.Config
		}
		hadCause := r.meantToFail() || s.waitedInVain(r, r.failed)
		if declared, stands := s.declaredAt(r.failed); stands && declared.values == tried && !hadCause {
			found.add(Resumes, "revision %d failed while it was still wanted: %s", r.Version, r.Info.Description)
		}
		if goesOn := cmp.Or(r.reopened, r.deployed); goesOn != 0 && s.waitedInVain(r, goesOn) {
			found.add(Resumes, "revision %d went on although its gauge was unhealthy", r.Version)
		}
		if r.deployed != 0 && r.meantToFail() {
			found.add(Resumes, "revision %d was deployed although its Job fails", r.Version)
		}
		if _, stands := s.declaredAt(r.uninstalling); stands {
			found.add(KeepsData, "revision %d was uninstalled while its declaration stood", r.Version)
		}
	}
}

// checkCleanUps makes sure that a revision that was to clean up had done so when it was marked failed. Only one ConfigMap is its own.
func (s *story) checkCleanUps(found *Violations) {
	for _, r := range s.revisions {
		declared, stands := s.declaredAt(r.failed)
		if !stands || !declared.cleansUp || declared.values != r.Config {
			continue
		}
		for _, added := range r.objects {
			if left := s.left[originOf(added.GetLabels())]; added.GetKind() == "ConfigMap" && (left == 0 || left > r.failed) {
				found.add(LeavesNone, "revision %d failed without deleting %s", r.Version, nameOf(added))
			}
		}
	}
}

// checkStarts compares what the node ran with what the operations called for.
// One that was cut short may have run a hook, and one that succeeded must have.
func (s *story) checkStarts(found *Violations, starts []node.Start) {
	least, most := map[origin]int{}, map[origin]int{}
	for _, op := range s.operations() {
		declared, _ := s.declaredAt(op.created)
		events := []string{"pre-" + op.verb, "post-" + op.verb}
		if declared.test && op.verb != verbRollback && op.verb != verbDelete {
			events = append(events, "test")
		}
		for _, hook := range op.Hooks {
			from := originOf(hook.object.GetLabels())
			switch {
			case !slices.ContainsFunc(hook.Events, func(event string) bool { return slices.Contains(events, event) }):
			case runsPods(hook.object):
				if most[from]++; op.succeeded {
					least[from]++
				}
			case op.succeeded && !s.appeared[from]:
				found.add(StartsOnce, "hook %s was due and was never created", from)
			}
		}
		for _, declared := range op.objects {
			if from := originOf(declared.GetLabels()); runsPods(declared) && op.verb != verbDelete {
				// A rollback that finds the Job still there does not run it again.
				if most[from]++; op.succeeded {
					least[from] = 1
				}
			}
		}
	}
	ran := map[origin]int{}
	for _, from := range startedObjects(starts) {
		ran[from]++
	}
	for from, count := range ran {
		if count > most[from] {
			found.add(StartsOnce, "%s started %d times for %d operations", from, count, most[from])
		}
	}
	for from, count := range least {
		if ran[from] < count {
			found.add(StartsOnce, "%s was due %d times and started %d times", from, count, ran[from])
		}
	}
}

// startedObjects returns the Jobs and bare Pods that have run. A second pod of one Job is Kubernetes' own doing.
func startedObjects(starts []node.Start) map[types.UID]origin {
	started := map[types.UID]origin{}
	for _, start := range starts {
		started[cmp.Or(start.OwnerUID, start.PodUID)] = originOf(start.Labels)
	}
	return started
}

// checkUpdates makes sure that no object slips back, even for a moment: its values come in the order of the revisions.
func (s *story) checkUpdates(found *Violations) {
	for _, uid := range slices.Sorted(maps.Keys(s.values)) {
		later := s.revisions
		for _, from := range s.values[uid] {
			index := slices.IndexFunc(later, func(r *revision) bool { return r.Config.Value == from.value })
			if index < 0 {
				found.add(AsDeclared, "%s was written over a later revision's object", from)
				break
			}
			later = later[index+1:]
		}
	}
}
