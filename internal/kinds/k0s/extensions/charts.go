package extensions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/k0s"
)

// charts writes the generated Charts.
type charts struct {
	api   client.Client
	cache client.Reader
	log   *slog.Logger
}

// errLater is for a Chart that is busy: it changed since it was listed, or is being deleted.
var errLater = errors.New("try again")

func (c charts) logFor(chart *v1beta1.Chart) *slog.Logger {
	return c.log.With("kind", "Chart", "namespace", v1beta1.Namespace, "name", chart.Name)
}

type chartsByName map[string]*v1beta1.Chart

func (c charts) list(ctx context.Context) (chartsByName, error) {
	list := &v1beta1.ChartList{}
	if err := c.api.List(ctx, list, client.InNamespace(v1beta1.Namespace)); err != nil {
		return nil, fmt.Errorf("list the Charts: %w", err)
	}
	byName := chartsByName{}
	for i := range list.Items {
		byName[list.Items[i].Name] = &list.Items[i]
	}
	return byName, nil
}

// alone reports whether the Helm controller of k0s is off. The cache is believed only when it says no:
// k0s restarts the API server with itself, and a watch may take longer to come back than that controller.
func (c charts) alone(ctx context.Context) (bool, error) {
	for _, reader := range []client.Reader{c.cache, c.api} {
		if builtIn, err := k0s.ReadBuiltIn(ctx, reader); err != nil || builtIn != k0s.BuiltInOff {
			return false, err
		}
	}
	return true, nil
}

// sync makes the Charts match, and returns whether nothing is left to try again. One that fails does not stop the others.
func (c charts) sync(ctx context.Context, wanted []v1beta1.ChartSpec, permit permit) (done bool, err error) {
	if alone, err := c.alone(ctx); !alone {
		return false, err
	}
	existing, err := c.list(ctx)
	if err != nil {
		return false, err
	}
	done = true
	note := func(name string, failure error) {
		done = done && failure == nil
		busy := errors.Is(failure, errLater) || apierrors.IsConflict(failure) || apierrors.IsAlreadyExists(failure)
		if failure != nil && !busy {
			err = errors.Join(err, fmt.Errorf("write Chart %s: %w", name, failure))
		}
	}
	// Before new Charts hide that none of the old ones stays.
	dropped, err := c.findDropped(ctx, wanted, existing)
	if errors.Is(err, errLater) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	byOrder := func(a, b v1beta1.ChartSpec) int { return cmp.Compare(a.Order, b.Order) }
	for _, spec := range slices.SortedStableFunc(slices.Values(wanted), byOrder) {
		name := v1beta1.GeneratedPrefix + spec.ReleaseName
		note(name, c.write(ctx, name, spec, existing[name], permit))
	}
	if err != nil {
		return false, err
	}
	for _, chart := range dropped {
		if permit == mayPrune {
			note(chart.Name, c.prune(ctx, chart))
		} else {
			c.logFor(chart).Info("A Chart is no longer listed, and will be deleted if the file stays as it is")
		}
	}
	return done, err
}

func (c charts) write(ctx context.Context, name string, spec v1beta1.ChartSpec, live *v1beta1.Chart, permit permit) error {
	if spec.Values != "" {
		spec.Values = "\n" + spec.Values // As k0s writes them, or it would upgrade the release when it takes the Chart back.
	}
	if live == nil {
		// The answer is decoded into the object, which must not reach the configuration.
		chart := &v1beta1.Chart{ObjectMeta: metav1.ObjectMeta{Namespace: v1beta1.Namespace, Name: name}, Spec: *spec.DeepCopy()}
		takeOver(chart)
		k0s.MarkConfigured(chart)
		return c.api.Create(ctx, chart)
	}
	if live.DeletionTimestamp != nil {
		return errLater
	}
	if strings.TrimLeft(live.Spec.Values, "\n") == strings.TrimLeft(spec.Values, "\n") {
		spec.Values = live.Spec.Values
	}
	if permit < mayChange && !reflect.DeepEqual(spec, live.Spec) {
		return nil
	}
	return c.patch(ctx, live, func(chart *v1beta1.Chart) {
		chart.Spec = *spec.DeepCopy()
		takeOver(chart)
		k0s.MarkConfigured(chart)
		delete(chart.Annotations, v1beta1.UnlistedAnnotation)
		delete(chart.Annotations, v1alpha1.ConfirmRemovalAnnotation)
	})
}

// takeOver makes a generated Chart Pawl's, and no longer one that k0s prunes.
func takeOver(chart *v1beta1.Chart) {
	if k0s.InStack(chart) {
		metav1.SetMetaDataAnnotation(&chart.ObjectMeta, v1beta1.InheritedAnnotation, "true")
	}
	leaveStack(chart)
	metav1.SetMetaDataLabel(&chart.ObjectMeta, v1beta1.GeneratorLabel, v1beta1.Generator)
}

// leaveStack keeps LastAppliedAnnotation. k0s patches only what differs from that, so when it applies
// an old file again, it changes nothing but these two marks.
func leaveStack(object client.Object) {
	delete(object.GetLabels(), v1beta1.StackLabel)
	delete(object.GetAnnotations(), v1beta1.ChecksumAnnotation)
}

// patch writes nothing if change makes no difference, and otherwise leaves the answer in chart.
func (c charts) patch(ctx context.Context, chart *v1beta1.Chart, change func(*v1beta1.Chart)) error {
	before := chart.DeepCopy()
	if change(chart); reflect.DeepEqual(before, chart) {
		return nil
	}
	return c.api.Patch(ctx, chart, kinds.LockedMergeFrom(before))
}

// generated returns those of this shard that are not being deleted. It costs no request.
func (c charts) generated(ctx context.Context) ([]v1beta1.Chart, error) {
	list := &v1beta1.ChartList{}
	err := c.cache.List(ctx, list, client.InNamespace(v1beta1.Namespace))
	other := func(chart v1beta1.Chart) bool { return !k0s.IsGenerated(&chart) || chart.DeletionTimestamp != nil }
	return slices.DeleteFunc(list.Items, other), err
}

// unsettled returns the resource versions of the Charts that k0s or a person has written to in a way that calls for a sync.
func (c charts) unsettled(ctx context.Context) (versions []string, err error) {
	all, err := c.generated(ctx)
	for _, chart := range all {
		if k0s.InStack(&chart) || !k0s.IsConfigured(&chart) || chart.Annotations[v1beta1.UnlistedAnnotation] != "" {
			versions = append(versions, chart.ResourceVersion)
		}
	}
	slices.Sort(versions)
	return versions, err
}

// unbind is for a Pawl without a configuration, under which each generated Chart speaks for itself.
func (c charts) unbind(ctx context.Context) error {
	bound, err := c.generated(ctx)
	bound = slices.DeleteFunc(bound, func(chart v1beta1.Chart) bool {
		marks := chart.Annotations[v1beta1.ConfiguredAnnotation] + chart.Annotations[v1beta1.UnlistedAnnotation]
		return !k0s.InStack(&chart) && marks == ""
	})
	if err != nil || len(bound) == 0 {
		return err
	}
	if alone, err := c.alone(ctx); !alone {
		return err
	}
	for _, chart := range bound {
		failure := c.patch(ctx, &chart, func(chart *v1beta1.Chart) {
			takeOver(chart)
			delete(chart.Annotations, v1beta1.ConfiguredAnnotation)
			delete(chart.Annotations, v1beta1.UnlistedAnnotation)
		})
		if !apierrors.IsConflict(failure) {
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	return err
}

// wakeDependants touches the Charts that may take their repository from the configuration.
func (c charts) wakeDependants(ctx context.Context, now time.Time) error {
	existing, err := c.list(ctx)
	for _, chart := range existing {
		if chart.Spec.Repository == nil {
			touched := chart.DeepCopy()
			metav1.SetMetaDataAnnotation(&touched.ObjectMeta, v1beta1.RepositoriesAnnotation, now.UTC().Format(time.RFC3339))
			err = errors.Join(err, client.IgnoreNotFound(c.api.Patch(ctx, touched, client.MergeFrom(chart))))
		}
	}
	return err
}
