package health

import (
	"cmp"
	"strconv"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
)

const unobserved = "its controller has not seen its latest spec"

// number returns the integer at a path, which some operators write as text. Anything else, such as a hash, gives 0.
func number(object *manifest.Object, path ...string) int64 {
	switch value := manifest.Field(object, path...).(type) {
	case int64:
		return value
	case float64:
		return int64(value)
	case string:
		if parsed, err := strconv.ParseInt(value, 10, 64); err == nil {
			return parsed
		}
	}
	return 0
}

// observedGeneration returns the generation that a custom resource's status is about, or 0 if it does not say.
func observedGeneration(live *manifest.Object) int64 {
	return cmp.Or(number(live, "status", "observedGeneration"), conditionOf(live, "Ready").generation, summaryOf(live).generation)
}

// isStale reports whether a status is about an earlier spec. One that is ahead has been restored from a backup.
func isStale(live *manifest.Object) bool {
	observed, generation := observedGeneration(live), live.GetGeneration()
	if observed == 0 || observed >= generation {
		return false
	}
	// Without a status subresource, the very write that names a generation begins the next.
	last := lastWrites(live)
	return observed != generation-1 || last.inlineStatus.IsZero() || last.inlineStatus.Before(last.spec)
}

// IsUnanswered reports whether a custom resource's spec has been written since some time, and nothing shows that
// a controller has seen that. It may have none, or one that is a moment away from saying that it has failed.
func IsUnanswered(live *manifest.Object, since time.Time) bool {
	last := lastWrites(live)
	if manifest.IsBuiltIn(manifest.KindOf(live)) || isPaused(live) || observedGeneration(live) != 0 || last.spec.Before(since) {
		return false
	}
	answered := last.status.After(last.spec) || (live.GetGeneration() == 1 && !last.status.IsZero())
	return !answered && last.inlineStatus.Before(last.spec)
}

// writes has the times, to the second, at which the parts of an object were last changed.
type writes struct {
	spec, status time.Time
	// inlineStatus is for a kind without a status subresource.
	inlineStatus time.Time
}

func lastWrites(live *manifest.Object) (last writes) {
	for _, entry := range manifest.Items(live, "metadata", "managedFields") {
		at, _ := time.Parse(time.RFC3339, manifest.Text(entry, "time")) // One without a time counts as none.
		note := func(latest *time.Time, field string) {
			if manifest.Field(entry, "fieldsV1", field) != nil && at.After(*latest) {
				*latest = at
			}
		}
		if note(&last.spec, "f:spec"); manifest.Text(entry, "subresource") == "" {
			note(&last.inlineStatus, "f:status")
		} else {
			note(&last.status, "f:status")
		}
	}
	return last
}
