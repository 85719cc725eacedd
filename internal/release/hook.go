package release

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// Hook is one object of a hook document.
type Hook struct {
	*releasev1.Hook
	Object *manifest.Object
	// Flaw says why the object cannot be created. That matters only once the hook is due.
	Flaw error

	// events are the document's, or the one for which the object has been named.
	events []releasev1.HookEvent
	// text is the document, or the object's part of it.
	text string
}

// hooksOf decodes a record's. One with only a generateName gets a new name each time that it is due, as from the
// API server, unless it asks to replace its predecessor.
func hooksOf(record *records.Record) (hooks []Hook, err error) {
	var namer manifest.Namer
	for _, document := range record.Hooks {
		objects, err := manifest.ParseHook(document.Manifest, document.Path)
		if err != nil {
			return nil, err
		}
		// Helm creates all of a list before it waits, so a Job may need an item that follows it.
		turn := map[bool]int{true: 1}
		slices.SortStableFunc(objects, func(a, b *manifest.Object) int {
			return turn[manifest.KeyOf(a).RunsToCompletion()] - turn[manifest.KeyOf(b).RunsToCompletion()]
		})
		for _, object := range objects {
			hook := Hook{document, object, manifest.Check(object, document.Path), document.Events, document.Manifest}
			if len(objects) > 1 {
				text, _ := json.Marshal(object.Object) // It came from JSON.
				hook.text = string(text)
			}
			switch {
			case object.GetName() != "":
				hooks = append(hooks, hook)
			case hook.StatesPolicy() && hook.HasPolicy(releasev1.HookBeforeHookCreation):
				hook.Object = namer.Named(object, record.ReleaseSeed()+"/hook")
				hooks = append(hooks, hook)
			default:
				for _, event := range slices.Compact(slices.Sorted(slices.Values(document.Events))) {
					hook.Object = namer.Named(object, record.RevisionSeed()+"/"+string(event))
					hook.events = []releasev1.HookEvent{event}
					hooks = append(hooks, hook)
				}
			}
		}
	}
	return hooks, nil
}

// HooksFor returns the hooks that a step of an operation fires, in the order in which they run.
func (r *Revision) HooksFor(operation *records.Operation, step records.Step) []Hook {
	options, hooks := operation.Options, r.hooksByEvent[EventOf(operation.Verb, step)]
	switch {
	case step != records.Test && !options.NoHooks:
		return hooks
	case step != records.Test || !options.Test:
		return nil
	}
	return slices.DeleteFunc(slices.Clone(hooks), func(hook Hook) bool { return !options.Tests.Selects(hook.Name) })
}

func byEvent(hooks []Hook) map[releasev1.HookEvent][]Hook {
	fired := map[releasev1.HookEvent][]Hook{}
	for _, hook := range slices.SortedStableFunc(slices.Values(hooks), func(a, b Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	}) {
		for _, event := range slices.Compact(slices.Sorted(slices.Values(hook.events))) {
			fired[event] = append(fired[event], hook)
		}
	}
	return fired
}

// StatesPolicy reports whether the chart gives a delete policy. The record of a hook that has run has one in any case.
func (h Hook) StatesPolicy() bool {
	return manifest.Annotation(h.Object, releasev1.HookDeleteAnnotation) != ""
}

// HasPolicy reports whether the hook is to be deleted on that occasion.
func (h Hook) HasPolicy(policy releasev1.HookDeletePolicy) bool {
	if manifest.IsCRD(h.Object) {
		return false
	}
	if len(h.DeletePolicies) == 0 {
		return policy == releasev1.HookBeforeHookCreation
	}
	return slices.Contains(h.DeletePolicies, policy)
}

// IsAmong reports whether one of names is the hook's, or was in another revision.
func (h Hook) IsAmong(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return len(name) == len(h.Object.GetName()) && strings.HasPrefix(name, manifest.Stem(h.Object))
	})
}

// Digest names what the hook does for one event.
func (h Hook) Digest(event releasev1.HookEvent) records.Digest {
	return records.DigestOf(string(event), manifest.Stem(h.Object), h.text)
}
