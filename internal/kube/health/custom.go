package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"pawl.dev/pawl/internal/kube/manifest"
)

// The types of condition that many operators share.
var (
	// summaries stand for the whole object, if it has no Ready. The first that it has counts.
	summaries = []string{"Available", "Succeeded"}
	// requirements tell of trouble if they are false, and faults if they are true.
	requirements = []string{"Accepted", "Programmed", "Synced", "Reconciled", "ReconcileSuccess", "Healthy", "Valid"}
	faults       = []string{"Failed", "Failure", "Error", "Degraded", "Invalid", "InvalidSpec", "NotReady"}
)

// phaseFields are the fields of a status that may sum it up in a word.
var phaseFields = []string{"phase", "state", "status", "health"}

// The words in those fields, in lower case. One that has "failed" or "error" is a failure
// too. Any other is taken to mean well, since there is no end to the names for that.
var (
	failedWords  = []string{"failing", "failure", "degraded", "invalid", "rejected", "unhealthy", "unavailable", "stalled", "red"}
	workingWords = []string{
		"pending", "progressing", "inprogress", "notready", "waiting", "retrying", "reconciling", "initializing", "starting",
		"restarting", "creating", "provisioning", "installing", "deploying", "updating", "upgrading", "applyingchanges",
	}
	endedWords = []string{"succeeded", "completed"}
)

// pawlGroup is that of the kinds that go on reporting while they are suspended.
const pawlGroup = "pawl.dev"

// custom believes the plainest thing that an object says of its present spec. One that says nothing is healthy.
func custom(live *manifest.Object) (State, string) {
	state, detail := Progressing, unobserved
	if !isStale(live) {
		state, detail = reported(live)
	}
	if state == Progressing && isPaused(live) {
		return Healthy, "" // It is to get no further.
	}
	return state, detail
}

func reported(live *manifest.Object) (State, string) {
	ready, phase := conditionOf(live, "Ready"), phaseOf(live)
	if stalled, found := firstTrue(live, "Stalled"); found {
		return Failing, stalled.String()
	}
	if reconciling, found := firstTrue(live, "Reconciling"); found {
		return Progressing, reconciling.String()
	}
	if phase.failed != "" {
		return Failing, phase.failed
	}
	if fault, found := firstTrue(live, faults...); found && !ready.isTrue() {
		return Failing, fault.String()
	}
	switch healthy := conditionOf(live, "Healthy"); {
	case ready.isTrue() && healthy.isFalse():
		return Impaired, healthy.String()
	case ready.isTrue() && conditionOf(live, "Synced").isFalse(): // What runs is of an earlier spec.
		return Progressing, conditionOf(live, "Synced").String()
	case ready.isTrue(), phase.ended:
		return Healthy, ""
	case ready.name != "":
		return Progressing, ready.String()
	case phase.working != "":
		return Progressing, phase.working
	}
	return withoutReady(live)
}

// withoutReady looks for the lesser signs of trouble.
func withoutReady(live *manifest.Object) (State, string) {
	for _, flag := range []string{"ready", "readyToUse"} {
		if manifest.Field(live, "status", flag) == false {
			return Progressing, "status." + flag + " is false"
		}
	}
	if progressing := conditionOf(live, "Progressing"); progressing.reason == "ProgressDeadlineExceeded" {
		return Failing, progressing.String()
	}
	if summary := summaryOf(live); summary.name != "" && !summary.isTrue() {
		return Progressing, summary.String()
	}
	for _, name := range requirements {
		if required := conditionOf(live, name); required.isFalse() {
			return Progressing, required.String()
		}
	}
	wanted, ready := number(live, "spec", "replicas"), number(live, "status", "readyReplicas")
	if summaryOf(live).name == "" && manifest.Field(live, "status", "readyReplicas") != nil && ready < wanted {
		return Progressing, fmt.Sprintf("Ready: %d/%d", ready, wanted)
	}
	return attached(live)
}

// attached judges a route or policy of the Gateway API, which has conditions for each gateway. One that accepts it is enough.
func attached(live *manifest.Object) (state State, detail string) {
	state = Healthy
	for _, parent := range slices.Concat(manifest.Items(live, "status", "parents"), manifest.Items(live, "status", "ancestors")) {
		report := &manifest.Object{Object: map[string]any{"status": parent.Object}}
		switch accepted, resolved := conditionOf(report, "Accepted"), conditionOf(report, "ResolvedRefs"); {
		case accepted.generation != 0 && accepted.generation < live.GetGeneration(): // It may be of a gateway that is gone.
		case accepted.isFalse():
			state, detail = Progressing, accepted.String()
		case resolved.isFalse():
			return Impaired, resolved.String() // The backend may be a later release's.
		case accepted.isTrue():
			return Healthy, ""
		}
	}
	return state, detail
}

func summaryOf(live *manifest.Object) (summary condition) {
	for _, name := range summaries {
		summary = cmp.Or(summary, conditionOf(live, name))
	}
	return summary
}

func firstTrue(live *manifest.Object, names ...string) (condition, bool) {
	for _, name := range names {
		if found := conditionOf(live, name); found.isTrue() {
			return found, true
		}
	}
	return condition{}, false
}

// phase is what an object's phaseFields say. Each text quotes the first of them that says so.
type phase struct {
	failed, working string
	ended           bool
}

func phaseOf(live *manifest.Object) (p phase) {
	for _, field := range phaseFields {
		text := cmp.Or(manifest.Text(live, "status", field), manifest.Text(live, "status", field, "status"))
		quoted := "status." + field + " is " + text
		if message := manifest.Text(live, "status", "message"); message != "" {
			quoted += ": " + message
		}
		switch word := firstWord(text); {
		case strings.HasPrefix(word, "noerror"), word == "failedover":
		case slices.Contains(failedWords, word), strings.Contains(word, "failed"), strings.Contains(word, "error"):
			p.failed = cmp.Or(p.failed, quoted)
		case slices.Contains(workingWords, word):
			p.working = cmp.Or(p.working, quoted)
		case slices.Contains(endedWords, word):
			p.ended = true
		}
	}
	return p
}

// firstWord reads "Failed: no disk" as "failed", and both "IN_PROGRESS" and "In Progress" as "inprogress".
func firstWord(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) })
	switch {
	case len(words) == 0:
		return ""
	case len(words) > 1 && slices.Contains([]string{"in", "not"}, words[0]), len(words) == 2 && !strings.Contains(text, " "):
		return words[0] + words[1]
	}
	return words[0]
}

// isPaused reports whether an object has been told to stand still, or to run nothing.
func isPaused(live *manifest.Object) bool {
	if manifest.KindOf(live).Group == pawlGroup {
		return false
	}
	for _, field := range []string{"suspend", "suspended", "pause", "paused"} {
		if manifest.Field(live, "spec", field) == true {
			return true
		}
	}
	_, says := firstTrue(live, "Paused", "Suspended", "ReconciliationPaused")
	return says || conditionOf(live, "Synced").reason == "ReconcilePaused" || conditionOf(live, "Ready").reason == "Stopped" ||
		manifest.Field(live, "spec", "replicas") == int64(0) || manifest.Field(live, "spec", "running") == false
}
