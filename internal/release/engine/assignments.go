package engine

import (
	"context"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// assignFrom applies a layer whose assignments are in a Secret or ConfigMap.
func (p *pass) assignFrom(ctx context.Context, merged values.Values, layer release.ValueLayer) error {
	text, _, err := p.readValuesKey(ctx, layer)
	if err != nil {
		return err
	}
	own := values.Values{}
	for _, tree := range []values.Values{merged, own} {
		if err := values.AssignLines(tree, text); err != nil {
			return fault.Permanent(release.ReasonValuesInvalid, "correct %s (%s %s): %w", layer.Field, layer.From.Kind, layer.From.Name, err)
		}
	}
	if layer.From.Kind == manifest.Secret.Kind {
		p.secrets.AddValues(own)
	}
	return nil
}
