package flux

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	h "pawl.dev/pawl/test/internal/harness"
)

// helmRelease is a handle on one.
type helmRelease struct {
	w *world
	client.ObjectKey
	// release reads the records where they were first declared to be.
	release *h.Release
}

func handleOn(w *world, object client.Object) helmRelease {
	w.T.Helper()
	r := helmRelease{w: w, ObjectKey: client.ObjectKeyFromObject(object)}
	declared := r.get()
	r.release = w.in(cmp.Or(declared.Spec.StorageNamespace, r.Namespace)).Release(declared.ReleaseName())
	return r
}

func (r helmRelease) stub() *helmv2.HelmRelease {
	return &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}}
}

// get returns the object, or nil.
func (r helmRelease) get() *helmv2.HelmRelease {
	r.w.T.Helper()
	if object := r.stub(); r.w.Get(r.ObjectKey, object) {
		return object
	}
	return nil
}

// patch merges YAML into the object.
func (r helmRelease) patch(text string) helmRelease {
	r.w.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	r.w.Must(err)
	r.w.Patch(r.stub(), string(patch))
	return r
}

// edit merges YAML into the spec.
func (r helmRelease) edit(spec string) helmRelease {
	r.w.T.Helper()
	return r.patch("spec:\n  " + strings.ReplaceAll(spec, "\n", "\n  "))
}

// request does what flux reconcile does, with the further annotations of --force or --reset, and waits as it waits.
func (r helmRelease) request(token string, further ...string) helmRelease {
	r.w.T.Helper()
	var annotations []string
	for _, name := range append(further, helmv2.ReconcileAnnotation) {
		annotations = append(annotations, fmt.Sprintf("%q: %q", name, token))
	}
	r.patch("metadata: {annotations: {" + strings.Join(annotations, ", ") + "}}")
	r.await("request "+token, func(object *helmv2.HelmRelease) bool { return object.Status.LastHandledReconcileAt == token })
	return r
}

// await waits until done is true of the object, which may be nil.
func (r helmRelease) await(what string, done func(*helmv2.HelmRelease) bool) {
	r.w.T.Helper()
	var last *helmv2.HelmRelease
	if !h.Poll(func() bool { last = r.get(); return done(last) }) {
		status, _ := yaml.Marshal(cmp.Or(last, r.stub()).Status)
		r.w.T.Fatalf("gave up waiting for %s: %s; history: %s; status:\n%s", r.ObjectKey, what, r.release.History(), status)
	}
}

// condition returns one that is about the present generation, or else the zero one.
func condition(object *helmv2.HelmRelease, conditionType string) (none metav1.Condition) {
	if object == nil {
		return none
	}
	found := meta.FindStatusCondition(object.Status.Conditions, conditionType)
	if found == nil || found.ObservedGeneration != object.Generation {
		return none
	}
	return *found
}

// awaitCondition waits for one such as "Ready=False UpgradeFailed", whose message has each of parts.
func (r helmRelease) awaitCondition(want string, parts ...string) {
	r.w.T.Helper()
	conditionType, _, _ := strings.Cut(want, "=")
	r.await(fmt.Sprint(want, parts), func(object *helmv2.HelmRelease) bool {
		found := condition(object, conditionType)
		matches := fmt.Sprintf("%s=%s %s", found.Type, found.Status, found.Reason) == want
		for _, part := range parts {
			matches = matches && strings.Contains(found.Message, part)
		}
		return matches
	})
}

// ready waits until the present generation is Ready, with that revision as the newest, and nothing is under way.
func (r helmRelease) ready(revision int) helmRelease {
	r.w.T.Helper()
	r.await(fmt.Sprint("Ready at revision ", revision), func(object *helmv2.HelmRelease) bool {
		return condition(object, "Ready").Status == metav1.ConditionTrue &&
			condition(object, helmv2.ConditionPawl).Status == metav1.ConditionTrue &&
			len(object.Status.History) > 0 && object.Status.History[0].Version == revision
	})
	return r
}

func (r helmRelease) wantHistory(want string) helmRelease {
	r.w.T.Helper()
	r.release.WantHistory(want)
	return r
}

// remove deletes the object, and waits until it is gone.
func (r helmRelease) remove() helmRelease {
	r.w.T.Helper()
	r.w.Delete(r.stub())
	r.await("deletion", func(object *helmv2.HelmRelease) bool { return object == nil })
	return r
}

// awaitPosted waits until notification-controller has had just these reasons, in order and separated by spaces.
func (r helmRelease) awaitPosted(want string) {
	r.w.T.Helper()
	var reasons []string
	h.Poll(func() bool {
		reasons = nil
		for _, event := range r.w.receiver.Events(r.Name) {
			reasons = append(reasons, event.Reason)
		}
		return len(reasons) >= len(strings.Fields(want))
	})
	if got := strings.Join(reasons, " "); got != want {
		r.w.T.Fatalf("posted %q, want %q: %+v", got, want, r.w.receiver.Events(r.Name))
	}
}

// stalled waits until the last try has failed, and nothing is to follow it.
func (r helmRelease) stalled(history string) helmRelease {
	r.w.T.Helper()
	r.await("no further try after "+history, func(object *helmv2.HelmRelease) bool {
		return condition(object, "Stalled").Reason == "RetriesExceeded" && r.release.History() == history &&
			object.Status.History[0].Version == len(strings.Split(history, ","))
	})
	return r
}

// wantConditions checks those that Flux knows, in the form "Ready=True InstallSucceeded, Released=…" and in order of type.
func (r helmRelease) wantConditions(want string) {
	r.w.T.Helper()
	var got []string
	for _, found := range r.get().Status.Conditions {
		if found.Type != helmv2.ConditionPawl && found.Type != "Healthy" {
			got = append(got, fmt.Sprintf("%s=%s %s", found.Type, found.Status, found.Reason))
		}
	}
	slices.Sort(got)
	h.Want(r.w.Env, "conditions", strings.Join(got, ", "), want)
}

// follow records each state of the object, and returns those up to the present one.
func (r helmRelease) follow() (states func() []*helmv2.HelmRelease) {
	r.w.T.Helper()
	seen := []*helmv2.HelmRelease{r.get()}
	changes, err := h.Client.Watch(r.w.T.Context(), &helmv2.HelmReleaseList{}, client.InNamespace(r.Namespace),
		client.MatchingFields{"metadata.name": r.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: seen[0].ResourceVersion}})
	r.w.Must(err)
	r.w.T.Cleanup(changes.Stop)
	return func() []*helmv2.HelmRelease {
		for present := r.get().ResourceVersion; seen[len(seen)-1].ResourceVersion != present; {
			seen = append(seen, (<-changes.ResultChan()).Object.(*helmv2.HelmRelease))
		}
		return seen
	}
}
