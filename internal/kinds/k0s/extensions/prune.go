package extensions

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds"
	shared "pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/k0s"
)

// findDropped returns the generated Charts that are no longer listed, and may go. If none of those with a release would
// stay, it marks them instead. The mark lasts until a Chart is listed again, or a person confirms.
func (c charts) findDropped(ctx context.Context, wanted []v1beta1.ChartSpec, existing chartsByName) ([]*v1beta1.Chart, error) {
	var unlisted []*v1beta1.Chart
	var uids []string
	anyStays := false
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		switch chart := existing[name]; {
		case !k0s.IsGenerated(chart):
		case slices.ContainsFunc(wanted, func(spec v1beta1.ChartSpec) bool { return spec.ReleaseName == chart.Spec.ReleaseName }):
			anyStays = anyStays || k0s.MayHaveRelease(chart)
		default:
			unlisted, uids = append(unlisted, chart), append(uids, string(chart.UID))
		}
	}
	// Those that are being deleted count, so that the token outlasts a removal that takes more than one try.
	token := shared.NewRemovalToken(uids...)
	confirmed := slices.ContainsFunc(unlisted, func(chart *v1beta1.Chart) bool { return token.ConfirmedOn(chart) })

	var dropped []*v1beta1.Chart
	for _, chart := range unlisted {
		switch {
		case chart.DeletionTimestamp != nil:
		case confirmed || !k0s.MayHaveRelease(chart) || (anyStays && chart.Annotations[v1beta1.UnlistedAnnotation] == ""):
			dropped = append(dropped, chart)
		default:
			if err := c.askToConfirm(ctx, chart, token); err != nil {
				return nil, err
			}
		}
	}
	return dropped, nil
}

func (c charts) askToConfirm(ctx context.Context, chart *v1beta1.Chart, token shared.RemovalToken) error {
	err := c.patch(ctx, chart, func(chart *v1beta1.Chart) {
		takeOver(chart)
		metav1.SetMetaDataAnnotation(&chart.ObjectMeta, v1beta1.UnlistedAnnotation, token.Command("Chart", chart))
	})
	if apierrors.IsConflict(err) {
		return errLater
	}
	if err != nil {
		return fmt.Errorf("write Chart %s: %w", chart.Name, err)
	}
	return nil
}

func (c charts) prune(ctx context.Context, chart *v1beta1.Chart) error {
	// Deleting a Chart of k0s's stack uninstalls nothing. One without a release stays in it, or it would be installed first.
	if k0s.MayHaveRelease(chart) {
		if err := c.patch(ctx, chart, takeOver); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	err := kinds.DeleteAsRead(ctx, c.api, chart)
	if err == nil {
		c.logFor(chart).Info("Deleted a Chart that is no longer listed")
	}
	return client.IgnoreNotFound(err)
}
