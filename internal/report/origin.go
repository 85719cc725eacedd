package report

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release/records"
)

// Origin says why a revision was made, or why one is due.
type Origin struct {
	// Why is the engine's own reason, unchanged. Helm and an earlier Pawl store none.
	Why string `json:"why,omitempty"`
	// Triggers come from a comparison of the records, and so are always there.
	Triggers []Trigger `json:"triggers"`
	// Cause says the same for people.
	Cause string `json:"cause"`
	// Changes are the values that differ from those of revision ComparedWith.
	Changes      []ValueChange `json:"changes,omitempty"`
	ComparedWith int           `json:"comparedWith,omitempty"`
}

// Trigger is one cause of a revision.
type Trigger string

// The triggers.
const (
	TriggerInstall Trigger = "install"
	TriggerChart   Trigger = "chart"
	TriggerValues  Trigger = "values"
	// TriggerSettings stands for the patches, the force token and the other settings that share the values' digest.
	TriggerSettings Trigger = "settings"
	TriggerRetry    Trigger = "retry"
	TriggerRollback Trigger = "rollback"
	// TriggerRestore replaces a revision that a person made, or that was given up.
	TriggerRestore  Trigger = "restore"
	TriggerTakeover Trigger = "takeover"
	TriggerAdoption Trigger = "adoption"
	TriggerOutside  Trigger = "outside"
	TriggerUnknown  Trigger = "unknown"
)

// ValueChange names a value and does not show it: a password need not have come from a Secret.
type ValueChange struct {
	Path string `json:"path"`
	// Action is added, changed or removed.
	Action string `json:"action"`
}

func (o *Origin) add(trigger Trigger, format string, args ...any) {
	o.Triggers = append(o.Triggers, trigger)
	o.Cause = strings.TrimPrefix(o.Cause+", and "+fmt.Sprintf(format, args...), ", and ")
}

// lastDeclared returns the newest revision that Pawl made from a declaration.
func lastDeclared(history records.History) (records.Entry, bool) {
	for _, entry := range slices.Backward(history) {
		if entry.Stamped() && !entry.Stamp.IsRollback() {
			return entry, true
		}
	}
	return records.Entry{}, false
}

func wasRequested(rollback records.Entry) bool {
	return rollback.Operation != nil && rollback.Operation.Requested
}

// originOf takes a position in the history.
func (r *Release) originOf(ctx context.Context, at int) (Origin, error) {
	var origin Origin
	entry, earlier := r.History[at], r.History[:at]
	body, err := r.load(ctx, entry)
	if err != nil {
		return origin, err
	}
	// A rollback or a person's revision in between did not change what was declared.
	base, declaredBefore := lastDeclared(earlier)
	if !declaredBefore || !entry.Stamped() || entry.Stamp.IsRollback() {
		base = earlier.Head()
	}
	var before *record
	if len(earlier) > 0 {
		if before, err = r.load(ctx, base); err != nil {
			return origin, err
		}
		origin.ComparedWith, origin.Changes = base.Revision, r.changedValues(before.Values(), body.Values())
	}
	switch {
	case !entry.Stamped():
		origin.add(TriggerOutside, "made outside Pawl")
	case entry.Operation != nil && entry.Operation.Verb == records.Adopt:
		origin.add(TriggerAdoption, "made outside Pawl, and adopted as it was")
	case wasRequested(entry):
		origin.add(TriggerRollback, "a person asked for a rollback to revision %d", body.Info.RollbackRevision)
	case body.Info.RollbackRevision > 0 && earlier.Head().Status == records.Failed:
		origin.add(TriggerRollback, "revision %d failed, and was rolled back to %d",
			earlier.Head().Revision, body.Info.RollbackRevision)
	case body.Info.RollbackRevision > 0 || entry.Stamp.IsRollback():
		origin.add(TriggerRollback, "a rollback to revision %d", body.Info.RollbackRevision)
	case entry.Revision == 1 || earlier.Head().Status == records.Uninstalled:
		origin.add(TriggerInstall, "the release was not installed")
	case len(earlier) == 0, !declaredBefore && earlier.Head().Stamp != nil:
		origin.add(TriggerUnknown, "not known: what came before it has been pruned")
	case !declaredBefore:
		origin.add(TriggerTakeover, "Pawl took over, and revision %d was not as declared", base.Revision)
	default:
		origin.addInputs(base.Stamp.Inputs, entry.Stamp.Inputs, chartOf(base, before), chartOf(entry, body))
		if len(origin.Triggers) == 0 {
			origin.addRepetition(entry, earlier)
		}
	}
	return origin, nil
}

func (o *Origin) addInputs(before, after records.Inputs, was, is records.Chart) {
	switch {
	case before.Chart == after.Chart:
	case was.Name != is.Name:
		o.add(TriggerChart, "the chart changed from %s to %s", was.Name, is.Name)
	case was.Commit != is.Commit && was.Commit != "" && is.Commit != "":
		o.add(TriggerChart, "the chart moved from commit %.12s to %.12s", was.Commit, is.Commit)
	case was.Version == is.Version:
		o.add(TriggerChart, "the chart's files changed within version %s", is.Version)
	case before.Source == after.Source:
		o.add(TriggerChart, "the chart's source offered %s in place of %s", is.Version, was.Version)
	default:
		o.add(TriggerChart, "the chart changed from %s to %s", was.Version, is.Version)
	}
	o.addValues(before, after)
}

func (o *Origin) addValues(before, after records.Inputs) {
	switch {
	case before.Values == after.Values:
	case len(o.Changes) > 0:
		o.add(TriggerValues, "the values changed")
	default:
		o.add(TriggerSettings, "the force token, the patches or another setting changed")
	}
}

// addRepetition explains a revision whose inputs had been tried before.
func (o *Origin) addRepetition(entry records.Entry, earlier records.History) {
	switch previous := earlier.Head(); {
	case entry.Stamp.Retry != "" && entry.Stamp.Retry != earlier.LastStamp().Retry:
		o.add(TriggerRetry, "a person asked for a retry")
	case entry.Stamp.Attempt > 1:
		o.add(TriggerRetry, "automatic try %d after a failure", entry.Stamp.Attempt)
	case !previous.Stamped():
		o.add(TriggerRestore, "the declaration replaced revision %d, which was made outside Pawl", previous.Revision)
	default:
		o.add(TriggerRestore, "the same inputs were declared again after revision %d", previous.Revision)
	}
}

// changedValues lists the paths at which two trees differ. A list counts as one value.
func (r *Release) changedValues(before, after values.Values) (changes []ValueChange) {
	var compare func(prefix string, before, after values.Values)
	compare = func(prefix string, before, after values.Values) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			old, had := before[key]
			now, has := after[key]
			oldTree, wasTree := old.(values.Values)
			newTree, isTree := now.(values.Values)
			switch path := prefix + pathElement(r.secrets.Text(key)); {
			case (wasTree || !had) && (isTree || !has) && len(oldTree)+len(newTree) > 0:
				compare(path+".", oldTree, newTree)
			case !had:
				changes = append(changes, ValueChange{path, "added"})
			case !has:
				changes = append(changes, ValueChange{path, "removed"})
			case !reflect.DeepEqual(old, now):
				changes = append(changes, ValueChange{path, "changed"})
			}
		}
	}
	compare("", before, after)
	return changes
}

func pathElement(key string) string {
	needsQuotes := func(r rune) bool { return strings.ContainsRune(`." `, r) || !unicode.IsPrint(r) }
	if key == "" || strings.ContainsFunc(key, needsQuotes) {
		return strconv.Quote(key)
	}
	return key
}
