package doctor

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/mark"
	"pawl.dev/pawl/internal/report"
)

// unholdPatch leaves the finalizers of others.
const unholdPatch = `{"metadata":{"$deleteFromPrimitiveList/finalizers":["pawl.dev/outcome"],` +
	`"labels":{"` + mark.HeldLabel + `":null}}}`

// checkHeld finds what a controller leaves if it is removed during a hook.
func (e *examination) checkHeld(ctx context.Context) {
	for _, kind := range []schema.GroupKind{manifest.Job, manifest.Pod} {
		labelled := client.HasLabels{mark.HeldLabel}
		objects, err := e.cluster.Objects(ctx, kind.WithVersion("v1"), client.InNamespace(e.Namespace), labelled)
		e.miss("Pawl's finalizers on "+kind.Kind+"s"+report.Scope(e.Namespace), err)
		for _, held := range objects {
			e.checkHeldObject(ctx, held)
		}
	}
}

func (e *examination) checkHeldObject(ctx context.Context, held *manifest.Object) {
	at, known := mark.LocationOf(held)
	if !known {
		return
	}
	// The survey's history is older than the object, and may lack the operation that made it.
	history, err := e.cluster.Records(at).History(ctx)
	if err != nil {
		e.miss("The release that holds "+manifest.KeyOf(held).String(), err)
	} else if mark.HeldInVain(held, history) {
		e.add(LeftoverFinalizer, manifest.KeyOf(held),
			fmt.Sprintf("It has Pawl's finalizer from an operation of release %s/%s that is over. "+
				"Until that is removed, neither it nor its namespace can be deleted.", at.Namespace, at.Name),
			"Remove the finalizer.",
			e.Spell("kubectl", "patch", strings.ToLower(held.GetKind()), held.GetName(),
				"-n", held.GetNamespace(), "-p", unholdPatch))
	}
}
