package order

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

// unseenRecheck is for what sends this controller no events: a declaration in another shard, and a change of rights.
const unseenRecheck = 5 * time.Second

// Turn answers for one declaration, Self, at one moment.
type Turn struct {
	kinds.Peers
	Front kinds.Ordered
	Self  client.Object

	answers map[question]bool
}

// Judge returns nil if other, which the entry at an index stands for, can be relied on.
// Otherwise it fills in the Message, which completes "other ...", as with "is not Ready yet".
type Judge func(index int, other client.Object) *release.Blocker

// Await returns the first dependency that holds Self back, or nil.
func (t *Turn) Await(ctx context.Context, judge Judge) (*release.Blocker, error) {
	kind := t.Front.Kind().Kind
	for i, entry := range t.Front.DependsOn(t.Self) {
		if _, err := metav1.LabelSelectorAsSelector(entry.Selector); err != nil {
			message := fmt.Sprintf("correct spec.dependsOn[%d].selector: %s", i, err)
			return &release.Blocker{Reason: release.ReasonDependencyInvalid, Message: message}, nil
		}
		found, refusal, err := t.Resolve(ctx, entry)
		switch {
		case err != nil:
			return nil, fmt.Errorf("read spec.dependsOn[%d]: %w", i, err)
		case refusal != "":
			return waitingFor("the right to read spec.dependsOn[%d]: %s", i, refusal), nil
		case len(found) == 0 && entry.Selector == nil:
			return waitingFor("%s %s, which does not exist", kind, nameIn(namespaceOf(entry, t.Self), entry.Name, t.Self)), nil
		case len(found) == 0 && entry.Namespace != "":
			return waitingFor("a %s in namespace %s with the labels %s, of which there is none",
				kind, entry.Namespace, metav1.FormatLabelSelector(entry.Selector)), nil
		case len(found) == 0:
			return waitingFor("a %s with the labels %s, of which there is none", kind, metav1.FormatLabelSelector(entry.Selector)), nil
		}
		for _, other := range found {
			if verdict := judge(i, other); verdict != nil {
				blocker := waitingFor("%s %s, which %s", kind, Name(other, t.Self), verdict.Message)
				blocker.Commit = verdict.Commit
				if t.Cached.Get(ctx, client.ObjectKeyFromObject(other), t.Front.Kind().NewObject()) == nil {
					blocker.Recheck = 0
				}
				return blocker, nil
			}
		}
	}
	return nil, nil
}

func waitingFor(format string, args ...any) *release.Blocker {
	message := "waiting for " + fmt.Sprintf(format, args...)
	return &release.Blocker{Reason: release.ReasonDependencyNotReady, Recheck: unseenRecheck, Message: message}
}

// Resolve returns what an entry of Self stands for, or else the right that Self lacks to know that, with the remedy.
// It reads live, since a cache could still show a dependency as it was before the edit that came with this one.
func (t *Turn) Resolve(ctx context.Context, entry kinds.Dependency) (found []client.Object, refusal string, err error) {
	needed := right{verb: "get", namespace: namespaceOf(entry, t.Self), name: entry.Name}
	if entry.Selector != nil {
		needed.verb = "list"
	}
	if !entry.Open {
		if refusal, err = t.refusal(ctx, t.Self, needed); refusal != "" || err != nil {
			return nil, refusal, err
		}
	}
	found, err = resolve(ctx, t.Front, t.Live, t.Self, entry)
	return found, "", err
}

// Cycle returns a blocker if Self depends on itself, by way of declarations that it may all read.
func (t *Turn) Cycle(ctx context.Context) (*release.Blocker, error) {
	path, err := t.pathTo(ctx, t.Self, t.Self, map[client.ObjectKey]bool{})
	if err != nil || path == nil {
		return nil, err
	}
	var names []string
	for _, member := range path {
		if visible, err := t.maySee(ctx, member); !visible {
			return nil, err
		}
		names = append(names, Name(member, t.Self))
	}
	return &release.Blocker{Reason: release.ReasonDependencyInvalid, Recheck: unseenRecheck, Message: fmt.Sprintf(
		"dependsOn goes round in a cycle: %s; remove one of these entries", strings.Join(names, " -> "))}, nil
}

func (t *Turn) maySee(ctx context.Context, other client.Object) (bool, error) {
	refusal, err := t.refusal(ctx, t.Self, right{verb: "get", namespace: other.GetNamespace(), name: other.GetName()})
	if refusal != "" {
		refusal, err = t.refusal(ctx, t.Self, right{verb: "list", namespace: other.GetNamespace()})
	}
	return refusal == "" && err == nil, err
}

// pathTo returns a chain of dependencies from one declaration to another, with both ends, or nil.
func (t *Turn) pathTo(ctx context.Context, from, to client.Object, visited map[client.ObjectKey]bool) ([]client.Object, error) {
	visited[client.ObjectKeyFromObject(from)] = true
	for _, entry := range t.Front.DependsOn(from) {
		if entry.Conditional {
			continue
		}
		dependencies, err := resolve(ctx, t.Front, t.Cached, from, entry)
		if err != nil {
			return nil, err
		}
		for _, next := range dependencies {
			if isSame(next, to) {
				return []client.Object{from, to}, nil
			}
			if visited[client.ObjectKeyFromObject(next)] {
				continue
			}
			if path, err := t.pathTo(ctx, next, to, visited); err != nil || path != nil {
				return slices.Insert(path, 0, from), err
			}
		}
	}
	return nil, nil
}
