// Package prepare renders the next revision, checks it, and shows what it would do. It sends only reads and dry runs.
package prepare

import (
	"context"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// Renderer renders charts for one release.
type Renderer struct {
	*release.View
	Pool *render.Pool
	// Remote is nil unless the release is in another cluster.
	Remote *cluster.Remote
}

// Render completes a request that has its revision and values.
func (r *Renderer) Render(ctx context.Context, chart *resolve.Chart, request render.Request) (*render.Result, error) {
	if request.Capabilities.KubeVersion == "" {
		snapshot, err := r.Cluster.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		request.Capabilities = render.Capabilities{
			KubeVersion: snapshot.Version.GitVersion, Major: snapshot.Version.Major, Minor: snapshot.Version.Minor,
			APIVersions: snapshot.APIVersions,
		}
	}
	request.Chart, request.ReleaseName, request.Namespace = chart.Archive, r.Intent.Release.Name, r.Intent.Release.Namespace
	if request.Patches = r.Intent.Patches; request.Lookup == nil {
		request.Lookup = r.lookup
	}
	request.Kustomization, request.ForceNamespace = (*render.Kustomization)(r.Intent.Kustomization), r.Intent.ForceNamespace
	policy := r.Intent.PolicyFor(records.Upgrade)
	if request.IsInstall {
		policy = r.Intent.PolicyFor(records.Install)
	}
	request.PostRender, request.SkipCRDs = r.Intent.PostRender, policy.CRDs == v1alpha1.CRDsSkip
	request.SkipSchemaValidation = request.SkipSchemaValidation || policy.SkipSchemaValidation
	return release.WithRoom(ctx, r.View, func() (*render.Result, int, error) {
		rendered, err := r.run(ctx, request)
		if err != nil {
			return nil, 0, err
		}
		return rendered, release.TextBytes(rendered.Manifest, rendered.Hooks), nil
	})
}

func (r *Renderer) run(ctx context.Context, request render.Request) (*render.Result, error) {
	if remote := r.Remote; remote != nil {
		// A render holds its process while it waits for a lookup, so a slow cluster may have only one.
		remote.Rendering.Lock()
		defer remote.Rendering.Unlock()
		if err := remote.Reachable(); err != nil {
			return nil, records.ErrStale // The next look says why.
		}
	}
	return r.Pool.Render(ctx, request)
}

func (r *Renderer) renderRevision(ctx context.Context, chart *resolve.Chart, request render.Request) (*release.Revision, error) {
	request.OutputOnly = true
	rendered, err := r.Render(ctx, chart, request)
	if err != nil {
		return nil, err
	}
	return r.Decode(nil, &records.Record{Manifest: rendered.Manifest, Hooks: rendered.Hooks})
}
