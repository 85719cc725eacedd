package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
)

// Release is a handle on a Release object.
type Release struct {
	env *Env
	client.ObjectKey
	// Target is the namespace of its Helm release, whose name is the same as the object's.
	Target string
	// In is the cluster where it runs, or nil for the shared one.
	In *RemoteCluster
}

// Declare creates a Release in the test's namespace. spec is YAML, and its chart
// defaults to version 1.0.0 in the test's repository.
func (e *Env) Declare(name, spec string) *Release {
	e.T.Helper()
	return e.DeclareIn(e.Namespace, name, spec)
}

// DeclareIn is Declare for another namespace, which the test's controllers serve and do not trust.
func (e *Env) DeclareIn(namespace, name, spec string) *Release {
	e.T.Helper()
	fields := map[string]any{}
	e.Must(yaml.Unmarshal([]byte(cmp.Or(spec, "{}")), &fields))
	chart, _ := fields["chart"].(map[string]any)
	if chart["url"] == nil && chart["content"] == nil && chart["git"] == nil {
		fields["chart"] = map[string]any{"repo": e.Repo.URL, "name": ChartName, "version": "1.0.0"}
		for field, value := range chart {
			fields["chart"].(map[string]any)[field] = value
		}
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Release"))
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(map[string]string{ShardLabel: e.Namespace})
	e.Must(Client.Create(context.Background(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	target, _ := fields["targetNamespace"].(string)
	return &Release{env: e, ObjectKey: client.ObjectKeyFromObject(object), Target: cmp.Or(target, namespace)}
}

// Release returns a handle on a Release that was made in some other way.
func (e *Env) Release(name string) *Release {
	return &Release{env: e, ObjectKey: e.Key(name), Target: e.Namespace}
}

func (r *Release) stub() *v1alpha1.Release {
	return &v1alpha1.Release{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}}
}

// Get returns the object, or nil.
func (r *Release) Get() *v1alpha1.Release {
	r.env.T.Helper()
	if object := (&v1alpha1.Release{}); r.env.Get(r.ObjectKey, object) {
		return object
	}
	return nil
}

// Edit merges YAML into the spec.
func (r *Release) Edit(spec string) *Release {
	r.env.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(spec))
	r.env.Must(err)
	r.env.Patch(r.stub(), `{"spec":`+string(patch)+`}`)
	return r
}

// Annotate sets one annotation.
func (r *Release) Annotate(name, value string) *Release {
	r.env.T.Helper()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{name: value}}})
	r.env.Must(err)
	r.env.Patch(r.stub(), string(patch))
	return r
}

// WipeStatus removes the whole status, as a restore or a lost write would.
func (r *Release) WipeStatus() *Release {
	r.env.T.Helper()
	wipe := client.RawPatch(types.MergePatchType, []byte(`{"status":null}`))
	r.env.Must(Client.Status().Patch(context.Background(), r.stub(), wipe))
	return r
}

// Delete asks for the object's deletion, and does not wait.
func (r *Release) Delete() *Release {
	r.env.T.Helper()
	r.env.Delete(r.stub())
	return r
}

// Await waits until done is true of the object, which may be nil.
func (r *Release) Await(what string, done func(*v1alpha1.Release) bool) *v1alpha1.Release {
	r.env.T.Helper()
	var last *v1alpha1.Release
	if !Poll(func() bool { last = r.Get(); return done(last) }) {
		var status []byte
		if last != nil {
			status, _ = yaml.Marshal(last.Status)
		}
		r.env.T.Fatalf("gave up waiting for %s: %s; history: %s; status:\n%s", r.ObjectKey, what, r.History(), status)
	}
	return last
}

// Current returns a condition if it is about the object's present generation and retry token.
func Current(object *v1alpha1.Release, conditionType string) *metav1.Condition {
	if object == nil || object.Status.ObservedRetry != object.Annotations[v1alpha1.RetryAnnotation] {
		return nil
	}
	found := meta.FindStatusCondition(object.Status.Conditions, conditionType)
	if found != nil && found.ObservedGeneration == object.Generation {
		return found
	}
	return nil
}

// AwaitCondition waits until a condition is true, with that reason unless it is "", and returns its message.
func (r *Release) AwaitCondition(conditionType, reason string) string {
	r.env.T.Helper()
	object := r.Await(conditionType+" "+reason, func(object *v1alpha1.Release) bool {
		found := Current(object, conditionType)
		return found != nil && found.Status == metav1.ConditionTrue && (reason == "" || found.Reason == reason)
	})
	return Current(object, conditionType).Message
}

// AwaitReady waits until the present generation is Ready.
func (r *Release) AwaitReady() *Release {
	r.env.T.Helper()
	r.AwaitCondition(v1alpha1.ConditionReady, "")
	return r
}

// AwaitRevision waits until that revision is Ready, for changes that leave the generation alone.
func (r *Release) AwaitRevision(revision int32) *Release {
	r.env.T.Helper()
	r.Await(fmt.Sprint("revision ", revision), func(object *v1alpha1.Release) bool {
		ready := Current(object, v1alpha1.ConditionReady)
		return ready != nil && ready.Status == metav1.ConditionTrue && object.Status.Revision == revision
	})
	return r
}

// AwaitStalled waits until the release is stalled for a reason, and returns the message.
func (r *Release) AwaitStalled(reason string) string {
	r.env.T.Helper()
	return r.AwaitCondition(v1alpha1.ConditionStalled, reason)
}

// AwaitMessage waits until the Ready condition says something, and returns that condition.
func (r *Release) AwaitMessage(part string) *metav1.Condition {
	r.env.T.Helper()
	return Current(r.Await("a message with "+part, func(object *v1alpha1.Release) bool {
		ready := Current(object, v1alpha1.ConditionReady)
		return ready != nil && strings.Contains(ready.Message, part)
	}), v1alpha1.ConditionReady)
}

// AwaitGone waits until the object no longer exists.
func (r *Release) AwaitGone() {
	r.env.T.Helper()
	r.Await("deletion", func(object *v1alpha1.Release) bool { return object == nil })
}

// Records returns Helm's records, oldest first.
func (r *Release) Records() []corev1.Secret {
	r.env.T.Helper()
	records := &corev1.SecretList{}
	reader := Client
	if r.In != nil {
		reader = r.In.Client
	}
	labels := client.MatchingLabels{"owner": "helm", "name": r.Name}
	r.env.Must(reader.List(context.Background(), records, client.InNamespace(r.Target), labels))
	revision := func(record corev1.Secret) int { number, _ := strconv.Atoi(record.Labels["version"]); return number }
	slices.SortFunc(records.Items, func(a, b corev1.Secret) int { return revision(a) - revision(b) })
	return records.Items
}

// History returns the revisions, as in "1 superseded, 2 deployed".
func (r *Release) History() string {
	r.env.T.Helper()
	var revisions []string
	for _, record := range r.Records() {
		revisions = append(revisions, record.Labels["version"]+" "+record.Labels["status"])
	}
	return strings.Join(revisions, ", ")
}

// WantHistory fails the test unless the history is as given.
func (r *Release) WantHistory(want string) *Release {
	r.env.T.Helper()
	Want(r.env, "history", r.History(), want)
	return r
}

// AwaitHistory waits until the history is as given.
func (r *Release) AwaitHistory(want string) *Release {
	r.env.T.Helper()
	r.Await("history "+want, func(*v1alpha1.Release) bool { return r.History() == want })
	return r
}

// Events returns a line "REASON: MESSAGE" for each event about Releases of this name, oldest first.
func (r *Release) Events() []string {
	r.env.T.Helper()
	events := &corev1.EventList{}
	r.env.Must(Client.List(context.Background(), events, client.InNamespace(r.Namespace),
		client.MatchingFields{"involvedObject.kind": "Release", "involvedObject.name": r.Name}))
	version := func(event corev1.Event) int { number, _ := strconv.Atoi(event.ResourceVersion); return number }
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return version(a) - version(b) })
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return lines
}

// AwaitEvent waits for an event with a reason, and returns its line.
func (r *Release) AwaitEvent(reason string) (line string) {
	r.env.T.Helper()
	r.Await("event "+reason, func(*v1alpha1.Release) bool {
		return slices.ContainsFunc(r.Events(), func(event string) bool {
			line = event
			return strings.HasPrefix(event, reason+": ")
		})
	})
	return line
}
