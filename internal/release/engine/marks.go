package engine

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// What Pawl puts on the hooks and Jobs that it creates.
const (
	// operationLabel names the operation that created the object.
	operationLabel = "pawl.dev/operation"
	// runAnnotation holds a mark.
	runAnnotation = "pawl.dev/run"
	// HeldLabel is present until a Job or Pod has been let go, so that the sweeper can watch for it.
	HeldLabel = "pawl.dev/held"
	// outcomeFinalizer keeps a Job or Pod until its outcome is on the record, whatever its TTL.
	outcomeFinalizer = "pawl.dev/outcome"
	// ttlAnnotation holds the chart's TTL of a Job that has heldTTL in its place.
	ttlAnnotation = "pawl.dev/ttl"
	// gateAnnotation is present until the object is started. A Job has it on its pod template too.
	gateAnnotation = "pawl.dev/gated"
	// schedulingGate keeps a hook Pod from starting.
	schedulingGate = "pawl.dev/start"

	markFormat = 1
	// heldTTL is how many seconds a finished Job waits for the next pawl apply to read its outcome.
	heldTTL int64 = 30 * 24 * 60 * 60
)

var templateGate = []string{"spec", "template", "metadata", "annotations", gateAnnotation}

// mark says which run an object was created for.
type mark struct {
	Format    int            `json:"format"`
	Namespace string         `json:"namespace"`
	Release   string         `json:"release"`
	Driver    records.Driver `json:"driver,omitempty"`
	Operation records.Digest `json:"operation"`
	Step      records.Step   `json:"step"`
	Index     int            `json:"index,omitempty"`
	Try       int            `json:"try,omitempty"`
}

// operationID tells operations apart. An uninstall shares its record with the
// operation before it, and with any uninstall that an earlier owner called off.
func operationID(entry records.Entry) records.Digest {
	if entry.Operation.Verb == records.Uninstall {
		return records.DigestOf(string(entry.UID), string(entry.Stamp.Owner.UID))
	}
	return records.DigestOf(string(entry.UID))
}

func (o *operation) markFor(run records.Run) mark {
	return mark{
		Format: markFormat, Namespace: o.intent.Release.Namespace, Release: o.intent.Release.Name, Driver: o.intent.Driver,
		Operation: operationID(o.head()), Step: run.Step, Index: run.Index, Try: run.Try,
	}
}

// markOf returns the zero mark if the object has none.
func markOf(live *manifest.Object) mark {
	var found mark
	if json.Unmarshal([]byte(manifest.Annotation(live, runAnnotation)), &found) != nil {
		return mark{}
	}
	return found
}

func (m mark) put(object *manifest.Object) {
	text, _ := json.Marshal(m) // It holds only plain values.
	manifest.SetAnnotation(object, runAnnotation, string(text))
	manifest.SetLabel(object, operationLabel, string(m.Operation))
}

// canGate is false for a Pod that bypasses the scheduler.
func canGate(object *manifest.Object) bool {
	return manifest.KindOf(object) == manifest.Job || manifest.Text(object, "spec", "nodeName") == ""
}

// isGated reports whether an object has Pawl's gate, and has never started.
func isGated(live *manifest.Object) bool {
	if manifest.Annotation(live, gateAnnotation) == "" {
		return false
	}
	if manifest.KindOf(live) == manifest.Job {
		return manifest.Field(live, "spec", "suspend") == true && manifest.Field(live, "status", "startTime") == nil
	}
	return slices.ContainsFunc(manifest.Items(live, "spec", "schedulingGates"), func(gate *manifest.Object) bool {
		return manifest.Text(gate, "name") == schedulingGate
	})
}

// wasBornGated is isGated for marks that someone may have forged: it rests on what only an object's creator can set.
// No gate can be added to a Pod, and a Job's first generation has the spec that it was created with.
func wasBornGated(live *manifest.Object) bool {
	if manifest.KindOf(live) == manifest.Job && (live.GetGeneration() != 1 || manifest.Text(live, templateGate...) == "") {
		return false
	}
	return isGated(live)
}

func isHeld(live *manifest.Object) bool {
	return slices.Contains(live.GetFinalizers(), outcomeFinalizer)
}

// isStrayCopy reports whether an object was created by Pawl and never started.
// To an operation that did not make it, it is as good as absent.
func isStrayCopy(live *manifest.Object) bool {
	return manifest.KeyOf(live).RunsToCompletion() && isGated(live)
}

// holdOutcome keeps a Job or Pod until its outcome is on the record. A command sets no finalizer, since
// nothing may come after it to remove one, and puts off the Job's TTL instead.
func (o *operation) holdOutcome(object *manifest.Object) {
	if !o.intent.InFile() {
		hold(object)
		return
	}
	manifest.SetLabel(object, HeldLabel, "true")
	awaited := o.journal.Step != records.Apply || o.journal.Options.WaitForJobs
	if ttl, expires := manifest.Field(object, "spec", "ttlSecondsAfterFinished").(int64); awaited && expires && ttl < heldTTL {
		manifest.SetAnnotation(object, ttlAnnotation, strconv.FormatInt(ttl, 10))
		setSpec(object, "ttlSecondsAfterFinished", heldTTL)
	}
}

func hold(object *manifest.Object) {
	manifest.SetLabel(object, HeldLabel, "true")
	if !isHeld(object) {
		object.SetFinalizers(append(object.GetFinalizers(), outcomeFinalizer))
	}
}

func unhold(object *manifest.Object) {
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", HeldLabel)
	ttl, err := strconv.ParseUint(manifest.Annotation(object, ttlAnnotation), 10, 31)
	if err == nil && manifest.Field(object, "spec", "ttlSecondsAfterFinished") == heldTTL {
		setSpec(object, "ttlSecondsAfterFinished", int64(ttl))
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", ttlAnnotation)
	if isHeld(object) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == outcomeFinalizer }))
	}
}

func gate(object *manifest.Object) {
	manifest.SetAnnotation(object, gateAnnotation, "true")
	if manifest.KindOf(object) == manifest.Job {
		setSpec(object, "suspend", true)
		annotateTemplate(object)
		return
	}
	gates, _ := manifest.Field(object, "spec", "schedulingGates").([]any)
	setSpec(object, "schedulingGates", append(gates, map[string]any{"name": schedulingGate}))
}

// annotateTemplate allows for charts that render a null in place of an empty map.
func annotateTemplate(job *manifest.Object) {
	fields := job.Object
	for _, name := range templateGate[:len(templateGate)-1] {
		if fields[name] == nil {
			fields[name] = map[string]any{}
		}
		var isMap bool
		if fields, isMap = fields[name].(map[string]any); !isMap {
			return // The API server refuses the Job anyway.
		}
	}
	fields[gateAnnotation] = "true"
}

// ungate starts live, unless the chart itself has it suspended.
func ungate(live, declared *manifest.Object) {
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", gateAnnotation)
	if manifest.KindOf(live) == manifest.Job {
		unstructured.RemoveNestedField(live.Object, templateGate...)
		setSpec(live, "suspend", manifest.Field(declared, "spec", "suspend") == true)
		return
	}
	gates, _ := manifest.Field(live, "spec", "schedulingGates").([]any)
	setSpec(live, "schedulingGates", slices.DeleteFunc(gates, func(gate any) bool {
		fields, _ := gate.(map[string]any)
		return fields["name"] == schedulingGate
	}))
}

func setSpec(object *manifest.Object, name string, value any) {
	// It fails only if spec is not a map, for which the API server refuses the object anyway.
	_ = unstructured.SetNestedField(object.Object, value, "spec", name)
}

// withObject repeats a write for as long as it races with changes to the very object that live is.
func withObject(ctx context.Context, client *cluster.Client, live *manifest.Object, write func(live *manifest.Object) error) error {
	uid := live.GetUID()
	for race := 1; ; race++ {
		err := write(live)
		if !cluster.IsRace(err) || race == maxRaces {
			return err
		}
		if live, err = client.Get(ctx, manifest.KeyOf(live)); err != nil || live == nil || live.GetUID() != uid {
			return err
		}
	}
}

// dismiss ends Pawl's interest in a Job or Pod. One that never started is
// deleted first, so that nothing can start it once its finalizer is gone.
func dismiss(ctx context.Context, client *cluster.Client, live *manifest.Object) error {
	return withObject(ctx, client, live, func(live *manifest.Object) error {
		if isGated(live) && live.GetDeletionTimestamp() == nil {
			if err := client.Delete(ctx, live, metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
		// After a delete this races with it, and is repeated on the terminating object, if a finalizer has kept that.
		_, err := client.Amend(ctx, live, unhold)
		return err
	})
}

// discard deletes the very object that live is, held or not.
func discard(ctx context.Context, client *cluster.Client, live *manifest.Object) error {
	return withObject(ctx, client, live, func(live *manifest.Object) (err error) {
		if isGated(live) {
			return dismiss(ctx, client, live)
		}
		if live, err = client.Amend(ctx, live, unhold); err != nil || live.GetDeletionTimestamp() != nil {
			return err
		}
		return client.Delete(ctx, live, metav1.DeletePropagationBackground)
	})
}
