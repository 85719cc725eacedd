package mark

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/internal/kube/manifest"
)

// What Pawl puts on a Job or hook Pod, so that it starts once and its outcome is not lost.
const (
	// HeldLabel is present until a Job or Pod has been let go, so that the sweeper can watch for it.
	HeldLabel = "pawl.dev/held"
	// outcomeFinalizer keeps a Job or Pod until its outcome is on the record, whatever its TTL.
	outcomeFinalizer = "pawl.dev/outcome"
	// ttlAnnotation holds the chart's TTL of a Job that has a longer one while it is held.
	ttlAnnotation = "pawl.dev/ttl"
	// gateAnnotation is present until the object is started. A Job has it on its pod template too.
	gateAnnotation = "pawl.dev/gated"
	// schedulingGate keeps a hook Pod from starting.
	schedulingGate = "pawl.dev/start"

	// A held Job's TTL is at least this many seconds. The finalizer does not keep its pods, whose log a controller
	// reads at once. A command sets no finalizer, since nothing may come after it to remove one.
	controllerTTL int64 = 15
	commandTTL    int64 = 30 * 24 * 60 * 60
)

var templateGate = []string{"spec", "template", "metadata", "annotations", gateAnnotation}

// CanGate is false for a Pod that bypasses the scheduler.
func CanGate(object *manifest.Object) bool {
	return manifest.KindOf(object) == manifest.Job || manifest.Text(object, "spec", "nodeName") == ""
}

// IsGated reports whether an object has Pawl's gate, and has never started.
func IsGated(live *manifest.Object) bool {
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

// WasBornGated is IsGated for marks that someone may have forged: it rests on what only an object's creator can set.
// No gate can be added to a Pod, and a Job's first generation has the spec that it was created with.
func WasBornGated(live *manifest.Object) bool {
	if manifest.KindOf(live) == manifest.Job && (live.GetGeneration() != 1 || manifest.Text(live, templateGate...) == "") {
		return false
	}
	return IsGated(live)
}

// IsUnstarted reports whether an object was created by Pawl and never started.
// To an operation that did not make it, it is as good as absent.
func IsUnstarted(live *manifest.Object) bool {
	return manifest.KeyOf(live).RunsToCompletion() && IsGated(live)
}

// Gate keeps a Job or Pod from starting.
func Gate(object *manifest.Object) {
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

// Ungate starts live, unless the chart itself has it suspended.
func Ungate(live, declared *manifest.Object) {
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

// IsHeld reports whether an object has Pawl's finalizer.
func IsHeld(live *manifest.Object) bool {
	return slices.Contains(live.GetFinalizers(), outcomeFinalizer)
}

// Hold keeps a Job or Pod until its outcome is on the record. It puts off the TTL only of a Job whose outcome is awaited.
func Hold(object *manifest.Object, byCommand, awaited bool) {
	manifest.SetLabel(object, HeldLabel, "true")
	least := commandTTL
	if !byCommand {
		least = controllerTTL
		controllerutil.AddFinalizer(object, outcomeFinalizer)
	}
	if ttl, expires := manifest.Field(object, "spec", "ttlSecondsAfterFinished").(int64); awaited && expires && ttl < least {
		manifest.SetAnnotation(object, ttlAnnotation, strconv.FormatInt(ttl, 10))
		setSpec(object, "ttlSecondsAfterFinished", least)
	}
}

// Unhold undoes Hold.
func Unhold(object *manifest.Object) {
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", HeldLabel)
	ttl, err := strconv.ParseUint(manifest.Annotation(object, ttlAnnotation), 10, 31)
	if now := manifest.Field(object, "spec", "ttlSecondsAfterFinished"); err == nil && (now == controllerTTL || now == commandTTL) {
		setSpec(object, "ttlSecondsAfterFinished", int64(ttl))
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", ttlAnnotation)
	if IsHeld(object) {
		controllerutil.RemoveFinalizer(object, outcomeFinalizer)
	}
}

func setSpec(object *manifest.Object, name string, value any) {
	// It fails only if spec is not a map, for which the API server refuses the object anyway.
	_ = unstructured.SetNestedField(object.Object, value, "spec", name)
}
