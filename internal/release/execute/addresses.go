package execute

import (
	"context"
	"fmt"
	"slices"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/prepare"
)

// moveAddresses applies the Services that were refused a node port or an address, once the release's others have let go of it.
func (o *operation) moveAddresses(
	ctx context.Context, d *prepare.DesiredState, services []*manifest.Object, refusals []error,
) release.Result {
	earlier, err := o.PlacedObjectsOf(ctx, nil, o.History.BeforeHead().Live())
	if err != nil {
		return release.ResultOf(err)
	}
	var due []*manifest.Object
	for i, service := range services {
		if refusals[i] == nil {
			continue
		}
		holders, err := d.Holders(ctx, service, earlier, o.Objects)
		if err != nil {
			return release.ResultOf(err)
		}
		due = append(due, service)
		for _, holder := range holders {
			isHolder := func(declared *manifest.Object) bool { return manifest.KeyOf(declared) == manifest.KeyOf(holder) }
			var result release.Result
			if staying := slices.IndexFunc(o.Objects, isHolder); staying >= 0 {
				due = append(due, o.Objects[staying])
				result = o.afterWrite(ctx, o.stepAside(ctx, d, o.Objects[staying], holder))
			} else {
				result = o.pruneEarly(ctx, holder)
			}
			if !result.Done() {
				return result
			}
		}
	}
	for _, service := range due {
		if o.applied[slices.Index(o.Objects, service)], err = o.writeAfresh(ctx, d, service); err != nil {
			return o.afterWrite(ctx, err)
		}
	}
	return release.Done()
}

func (o *operation) writeAfresh(ctx context.Context, d *prepare.DesiredState, object *manifest.Object) (*manifest.Object, error) {
	live, err := o.Read(ctx, object)
	if err == nil {
		err = o.Confirm(ctx)
	}
	if err != nil {
		return nil, err
	}
	return o.write(ctx, d, object, live)
}

// stepAside gives a Service other node ports for a moment. The API server keeps a port's number for as long as its name.
func (o *operation) stepAside(ctx context.Context, d *prepare.DesiredState, service, live *manifest.Object) error {
	aside := service.DeepCopy()
	for i, port := range manifest.Items(aside, "spec", "ports") {
		port.Object["name"] = fmt.Sprintf("moving-%d", i)
		delete(port.Object, "nodePort")
	}
	if err := o.Confirm(ctx); err != nil {
		return err
	}
	_, err := o.write(ctx, d, aside, live)
	return err
}

// pruneEarly is done once an object that the revision drops is gone.
func (o *operation) pruneEarly(ctx context.Context, live *manifest.Object) release.Result {
	judged, err := gate.ForOperation(o.View, o.Objects, o.journal).Judge(ctx, []*manifest.Object{live})
	if err != nil || len(judged.Delete) == 0 {
		return release.ResultOf(err)
	}
	if result := o.limit(ctx, o.remove(ctx, o.Confirm, judged, false)); !result.Done() {
		return result
	}
	return o.afterWrite(ctx, o.checkGone(ctx, live))
}
