package drift

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Verb says what has happened to a field.
type Verb string

// What can happen to a field.
const (
	Changed Verb = "changed"
	Removed Verb = "removed"
	Added   Verb = "added"
)

// Change is one field that has drifted. It never holds a value.
type Change struct {
	Field Pointer
	Verb  Verb
	// By is the field manager, or "" if managedFields do not tell, as after a removal.
	By string
}

func (c Change) String() string {
	if c.By == "" {
		return fmt.Sprintf("%s was %s", c.Field, c.Verb)
	}
	return fmt.Sprintf("%s was %s by %s", c.Field, c.Verb, c.By)
}

// differ lists where a live object is not as wanted.
type differ struct {
	// partial means that the wanted object has not been through the API server, and so lacks its defaults.
	partial bool
	changes []Change
}

func (d *differ) compare(at Pointer, wanted, live any) {
	if isBookkeeping(at) || (wanted == nil && (d.partial || live == nil)) {
		return
	}
	wantedFields, isMap := wanted.(map[string]any)
	liveFields, liveIsMap := live.(map[string]any)
	wantedItems, isList := wanted.([]any)
	liveItems, _ := live.([]any)
	switch {
	case isMap && (liveIsMap || (live == nil && len(wantedFields) > 0)):
		names := slices.AppendSeq(slices.Collect(maps.Keys(wantedFields)), maps.Keys(liveFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			d.compare(at.child(name), wantedFields[name], liveFields[name])
		}
	case isList && len(wantedItems) == len(liveItems):
		for i := range wantedItems {
			d.compare(at.child(strconv.Itoa(i)), wantedItems[i], liveItems[i])
		}
	case live == nil:
		d.changes = append(d.changes, Change{Field: at, Verb: Removed})
	case wanted == nil:
		d.changes = append(d.changes, Change{Field: at, Verb: Added})
	case !reflect.DeepEqual(wanted, live) && !sameQuantity(at, wanted, live):
		d.changes = append(d.changes, Change{Field: at, Verb: Changed})
	}
}

func isBookkeeping(at Pointer) bool {
	if len(at) == 2 && at[0] == "metadata" {
		return !slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, at[1])
	}
	return len(at) == 1 && at[0] == "status"
}

// sameQuantity spares the commonest normalisation a dry run.
func sameQuantity(at Pointer, wanted, live any) bool {
	if len(at) < 3 || at[len(at)-3] != "resources" {
		return false
	}
	a, errA := resource.ParseQuantity(fmt.Sprint(wanted))
	b, errB := resource.ParseQuantity(fmt.Sprint(live))
	return errA == nil && errB == nil && a.Cmp(b) == 0
}
