// Package generator holds what is common to the controllers that only write other declarations.
package generator

import (
	"log/slog"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
)

// Shared is what a generator has in common with the engine.
type Shared struct {
	// Live has the controller's rights and no cache.
	Live client.Client
	// Cluster is the one that holds the declarations. It can act as any of its service accounts.
	Cluster  *cluster.Cluster
	Fetcher  *source.Fetcher
	Renderer *render.Pool
	Trust    kinds.Trust
	// Shard selects the objects that this controller serves. The manager's cache applies it only to declarations.
	Shard labels.Selector
	Log   *slog.Logger
}
