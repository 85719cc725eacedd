package k0s

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds"
)

const (
	// maxOrderWait is the longest that a Chart lets others go first.
	maxOrderWait = 5 * time.Second
	// turnLifetime is well past any fetch, after which a Chart has started or failed.
	turnLifetime = time.Hour
)

// Clear implements kinds.Successor.
func (f *FrontEnd) Clear(ctx context.Context, cached client.Reader, live client.Client, object client.Object) (string, error) {
	chart := object.(*v1beta1.Chart)
	builtIn, err := ReadBuiltIn(ctx, cached)
	if err == nil && reportedByK0s(chart.Status) {
		builtIn, err = noteWorkOfK0s(ctx, live, chart, builtIn)
	}
	switch {
	case err != nil || builtIn == BuiltInRunning:
		return "", err
	case builtIn == BuiltInSuspected:
		return "the check that the Helm controller of k0s is off", nil
	case chart.DeletionTimestamp == nil && checkListed(chart) == nil && !IsConfigured(chart):
		return "the k0s configuration to confirm what k0s or a person wrote into this Chart; if this lasts, see Pawl's log", nil
	}
	return f.awaitTurn(ctx, cached, chart)
}

// noteWorkOfK0s saves what Pawl's next report overwrites. Without an inventory, the engine adopts a revision that k0s has made.
func noteWorkOfK0s(ctx context.Context, live client.Client, chart *v1beta1.Chart, builtIn BuiltIn) (BuiltIn, error) {
	_, wasPawls := chart.Annotations[kinds.InventoryAnnotation]
	if wasPawls && chart.Status.Status != "" && builtIn == BuiltInOff {
		builtIn = BuiltInSuspected
		if err := builtIn.Record(ctx, live); err != nil {
			return builtIn, err
		}
	}
	if !wasPawls && chart.Annotations[v1beta1.InheritedAnnotation] == "true" {
		return builtIn, nil
	}
	marked := chart.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, v1beta1.InheritedAnnotation, "true")
	delete(marked.Annotations, kinds.InventoryAnnotation)
	return builtIn, client.IgnoreNotFound(live.Patch(ctx, marked, kinds.LockedMergeFrom(chart)))
}

func (f *FrontEnd) awaitTurn(ctx context.Context, cached client.Reader, chart *v1beta1.Chart) (waitingFor string, err error) {
	if hasStarted(chart) || f.turns.waited(chart.UID, time.Now()) >= maxOrderWait {
		return "", nil
	}
	others := &v1beta1.ChartList{}
	if err := kinds.ListShared(ctx, cached, others, chart.Namespace); err != nil {
		return "", fmt.Errorf("list the Charts: %w", err)
	}
	for i := range others.Items {
		if other := &others.Items[i]; other.Spec.Order < chart.Spec.Order && !hasStarted(other) {
			return "the Charts with a lower order to start", nil
		}
	}
	return "", nil
}

// MayHaveRelease is false for a Chart that neither controller has installed anything for.
func MayHaveRelease(chart *v1beta1.Chart) bool {
	_, pinned := kinds.Pinned(chart)
	return pinned || chart.Status.ReleaseName != ""
}

// hasStarted is also true of a Chart that has tried and failed.
func hasStarted(chart *v1beta1.Chart) bool {
	return MayHaveRelease(chart) || chart.Status.Error != "" || chart.DeletionTimestamp != nil
}

// turns remembers when each Chart first asked to start. Its creation would not
// do, since Charts that are older than the controller must be ordered too.
type turns struct {
	mutex sync.Mutex
	asked map[types.UID]time.Time
}

func (t *turns) waited(chart types.UID, now time.Time) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.asked == nil {
		t.asked = map[types.UID]time.Time{}
	}
	if _, known := t.asked[chart]; !known {
		maps.DeleteFunc(t.asked, func(_ types.UID, asked time.Time) bool { return now.Sub(asked) > turnLifetime })
		t.asked[chart] = now
	}
	return now.Sub(t.asked[chart])
}
