package cli

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/report"
)

// update is a declaration as a watch has delivered it.
type update struct {
	report.Declaration
	gone bool
}

// latest returns its summary, or that of a deleted declaration.
func (u update) latest() kinds.Summary {
	s := u.Summary
	if u.gone {
		s.State, s.Ready, s.Reason, s.Message, s.Step = kinds.StateDeleted, false, "", "", ""
	}
	return s
}

// watch sends each declaration in scope, and then each change, until ctx ends.
func (d *declarations) watch(ctx context.Context) <-chan update {
	changes := make(chan update, 256) // Those that come in a burst can be taken together.
	for _, kind := range d.kinds {
		go d.watchKind(ctx, kind, changes)
	}
	return changes
}

// watchKind uses an informer, which carries it over broken connections.
func (d *declarations) watchKind(ctx context.Context, reporter kinds.Reporter, changes chan<- update) {
	kind := reporter.Kind()
	within := func(raw metav1.ListOptions) *client.ListOptions {
		options := d.scope
		options.Raw, options.Limit, options.Continue = &raw, raw.Limit, raw.Continue
		return &options
	}
	_, _, events, _ := watchtools.NewIndexerInformerWatcher(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := kind.NewList()
			return list, d.API.List(ctx, list, within(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return d.API.Watch(ctx, kind.NewList(), within(raw))
		},
	}, kind.NewObject())
	context.AfterFunc(ctx, events.Stop)
	for event := range events.ResultChan() {
		if object, ok := event.Object.(client.Object); ok {
			select {
			case changes <- update{report.NewDeclaration(reporter, object), event.Type == watch.Deleted}:
			case <-ctx.Done():
			}
		}
	}
}
