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
	known := d.Services(ctx, earlier, o.Objects)
	var due []*manifest.Object
	result := release.Done()
	for i := 0; i < len(services) && result.Done(); i++ {
		if refusals[i] != nil {
			var aside []*manifest.Object
			aside, result = o.clearWay(ctx, d, known, services[i])
			due = append(append(due, services[i]), aside...)
		}
	}
	// Whatever has failed, none is left with the ports that it stepped aside to.
	for _, service := range due {
		if o.applied[slices.Index(o.Objects, service)], err = o.writeAfresh(ctx, d, service); result.Done() {
			result = o.afterWrite(ctx, err)
		}
	}
	return result
}

// clearWay returns the declared Services that have stepped aside for one.
func (o *operation) clearWay(
	ctx context.Context, d *prepare.DesiredState, known *prepare.Services, service *manifest.Object,
) (aside []*manifest.Object, result release.Result) {
	holders, err := known.Holders(ctx, service)
	result = release.ResultOf(err)
	for i := 0; i < len(holders) && result.Done(); i++ {
		if declared := known.Declared(manifest.KeyOf(holders[i])); declared != nil {
			aside, result = append(aside, declared), o.afterWrite(ctx, o.stepAside(ctx, d, declared, holders[i]))
		} else {
			result = o.pruneEarly(ctx, holders[i])
		}
	}
	return aside, result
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
		port.Object["name"], port.Object["nodePort"] = fmt.Sprintf("moving-%d", i), int64(0)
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
	if result := o.limit(ctx, o.remove(ctx, o.Confirm, judged, holdWhatMayServe)); !result.Done() {
		return result
	}
	return o.afterWrite(ctx, o.checkGone(ctx, live))
}
