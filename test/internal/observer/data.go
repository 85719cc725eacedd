package observer

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const keptLabel = "pawl.dev/kept"

// Tally counts what has become of bound claims.
type Tally struct{ Kept, TakenUp, Deleted int }

// Tally returns the counts so far.
func (s *Subject) Tally() Tally { return read(s, func(story *story) Tally { return story.data.tally }) }

// data is what the story knows of the objects that hold data.
type data struct {
	// consents are the changes of the newest declaration's consent, oldest first.
	consents []consent
	losses   []loss
	// born says when each claim was first seen.
	born  map[types.UID]instant
	tally Tally
}

type consent struct {
	at    instant
	given bool
}

// loss is the deletion of a claim, Namespace or CRD.
type loss struct {
	at    instant
	name  string
	bound bool
}

func (d *data) takeConsent(declaration *object) {
	given := field(declaration, "spec", "deleteData") == true || declaration.GetAnnotations()["pawl.dev/delete-data"] == "true"
	if last := len(d.consents) - 1; last < 0 || d.consents[last].given != given {
		d.consents = append(d.consents, consent{instantOf(declaration), given})
	}
}

// consentWas reports whether consent was given, or withheld, at any instant from one to another.
func (d *data) consentWas(given bool, from, to instant) bool {
	for i, state := range d.consents {
		if replaced := i+1 < len(d.consents) && d.consents[i+1].at <= from; state.given == given && state.at <= to && !replaced {
			return true
		}
	}
	return false
}

// take notes a change of an object. before is nil for one that is new.
func (d *data) take(before, now *object, leaving bool) {
	if !slices.Contains([]string{kindClaim, kindNamespace, kindCRD}, now.GetKind()) {
		return
	}
	if before == nil || before.GetUID() != now.GetUID() {
		before, d.born[now.GetUID()] = nil, instantOf(now)
	}
	bound := before != nil && text(before, "spec", "volumeName") != ""
	switch {
	case leaving && (before == nil || before.GetDeletionTimestamp() == nil) && !hasDeletePolicy(now):
		if d.losses = append(d.losses, loss{instantOf(now), nameOf(now), bound}); bound {
			d.tally.Deleted++
		}
	case bound && !isMarkedKept(before) && isMarkedKept(now):
		d.tally.Kept++
	case bound && isMarkedKept(before) && !isMarkedKept(now):
		d.tally.TakenUp++
	}
}

func isMarkedKept(live *object) bool { return live.GetLabels()[keptLabel] != "" }

// hasDeletePolicy reports whether an object is a hook whose deletion the chart has consented to.
func hasDeletePolicy(live *object) bool {
	annotations := live.GetAnnotations()
	return annotations["helm.sh/hook"] != "" && strings.Contains(annotations["helm.sh/hook-delete-policy"], "hook-succeeded")
}

// checkLosses allows data to go only with its declaration, or because a newer one leaves it out,
// and a bound claim only with consent. So one that is declared again has the same UID.
func (s *story) checkLosses(found *Violations) {
	for _, lost := range s.data.losses {
		var head *revision
		for _, r := range s.revisions {
			if r.created < lost.at && (r.removed == 0 || lost.at < r.removed) {
				head = r
			}
		}
		_, stands := s.declaredAt(lost.at)
		switch {
		case !slices.ContainsFunc(s.revisions, func(r *revision) bool { return r.has(lost.name) }):
			found.add(KeepsData, "%s was deleted, and no manifest had it", lost.name)
		case stands && head != nil && (head.has(lost.name) || (head.verb == verbRollback && !s.wasRequested(head))):
			found.add(KeepsData, "%s was deleted under revision %d", lost.name, head.Version)
		}
		if lost.bound && !s.data.consentWas(true, s.askedAt(head, lost.at), lost.at) {
			found.add(NeedsConsent, "%s was bound, and was deleted without consent", lost.name)
		}
	}
}

func (s *story) wasRequested(rollback *revision) bool {
	index := slices.Index(s.revisions, rollback)
	return index > 0 && s.wantedBack[s.revisions[index-1].uid] != ""
}

// askedAt returns when the user asked for what a revision was doing at an instant. Pawl
// may have read the declaration at any moment since. With no revision, it is that instant.
func (s *story) askedAt(r *revision, at instant) (asked instant) {
	switch {
	case r == nil:
		return at
	case r.uninstalling != 0 && r.uninstalling <= at:
		for _, deleted := range s.deletions {
			if deleted < r.uninstalling {
				asked = max(asked, deleted)
			}
		}
		return asked
	case r.verb == verbRollback && s.wasRequested(r):
		return s.revisions[slices.Index(s.revisions, r)-1].deployed
	}
	for _, declared := range s.declarations {
		if declared.values == r.Config && declared.at < r.created {
			asked = declared.at
		}
	}
	return asked
}

// checkKept judges a claim that the release once had and no longer declares.
func (s *story) checkKept(found *Violations, live *object) {
	name := nameOf(live)
	switch {
	case live.GetAnnotations()["meta.helm.sh/release-name"] == "" || live.GetLabels()["app.kubernetes.io/managed-by"] != "Helm":
		found.add(NeedsConsent, "%s was kept without the ownership marks by which it is taken up again", name)
	case !isMarkedKept(live):
		found.add(LeavesNone, "%s was kept without the label by which people find it", name)
	case s.owesDeletion(live):
		found.add(LeavesNone, "%s was kept although its deletion had consent", name)
	}
}

// owesDeletion reports whether the operation that dropped a claim found it there, and had consent from start to end.
func (s *story) owesDeletion(claim *object) bool {
	for i, had := range slices.Backward(s.revisions) {
		if !had.has(nameOf(claim)) {
			continue
		}
		dropping, began, ended := had, had.uninstalling, had.removed
		if began == 0 && i+1 < len(s.revisions) && s.revisions[i+1].verb != verbRollback {
			dropping = s.revisions[i+1]
			began, ended = dropping.created, dropping.deployed
		}
		return s.data.born[claim.GetUID()] < began && ended != 0 && !s.data.consentWas(false, s.askedAt(dropping, began), ended)
	}
	return false
}
