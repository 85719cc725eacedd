// Package extensions turns spec.extensions.helm of a k0s configuration into Charts.
package extensions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/internal/kinds/k0s"
)

const (
	// resyncPeriod is how soon a generated Chart that was deleted is put back.
	resyncPeriod = time.Minute
	stepTimeout  = 30 * time.Second
)

// Add runs the generator and the prober while the manager leads. An empty path selects the ClusterConfig object.
func Add(mgr manager.Manager, path string, repositories *k0s.Repositories) error {
	// The manager's cache holds one shard only, and may be stale.
	options := client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: "pawl"}
	live, err := client.New(mgr.GetConfig(), options)
	if err != nil {
		return err
	}
	api, err := dynamic.NewForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	var from, conflicting origin = object{api}, nil
	if path != "" {
		from, conflicting = &file{path: path}, object{api}
	}
	log := slog.New(logr.ToSlogHandler(mgr.GetLogger()))
	if err := mgr.Add(&prober{api: live, cache: mgr.GetCache(), log: log}); err != nil {
		return err
	}
	log = log.With("configuration", from.String())
	written := charts{live, mgr.GetCache(), log}
	return mgr.Add(&generator{origin: from, conflicting: conflicting, charts: written, repositories: repositories, log: log})
}

type generator struct {
	origin origin
	// conflicting, if set, must not exist: k0s believes the object, and then the file is out of date.
	conflicting  origin
	charts       charts
	repositories *k0s.Repositories
	log          *slog.Logger

	// started is set after the first read, and mustWake until the Charts know of new repositories.
	started, mustWake bool
	// synced is what the Charts were last made to match, how far, and when.
	synced       *config
	syncedPermit permit
	syncedAt     time.Time
	// unsettled is what charts.unsettled said then.
	unsettled []string
	// problem is the last that was logged.
	problem string
}

// Start implements manager.Runnable.
func (g *generator) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := g.step(ctx); ctx.Err() == nil {
			g.report(err)
		}
	}, g.origin.period())
	return nil
}

func (g *generator) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	now := time.Now()
	wanted, permit, err := g.origin.read(ctx, now)
	if !g.started {
		// Charts are waiting for this, and a list that is cut short can only delay one.
		var list k0s.RepositoryList
		if err == nil {
			list = wanted.repositories
		}
		g.repositories.Set(list)
		g.started = true
	}
	if errors.Is(err, errNoObject) {
		return cmp.Or(g.charts.unbind(ctx), err)
	}
	if err != nil || permit == mayNotAct {
		return err
	}
	if g.mustWake = g.repositories.Set(wanted.repositories) || g.mustWake; g.mustWake {
		if err := g.charts.wakeDependants(ctx, now); err != nil {
			return err
		}
		g.mustWake = false
	}
	if wanted.charts == nil {
		return errNoCharts
	}
	unsettled, err := g.charts.unsettled(ctx)
	if err != nil {
		return err
	}
	unchanged := reflect.DeepEqual(wanted, g.synced) && permit == g.syncedPermit && slices.Equal(unsettled, g.unsettled)
	if unchanged && now.Sub(g.syncedAt) < resyncPeriod {
		return nil
	}
	if g.conflicting != nil {
		switch _, permit, err := g.conflicting.read(ctx, now); {
		case permit != mayNotAct:
			return fmt.Errorf("%s exists, so k0s has dynamic configuration and does not read this file; "+
				"remove --k0s-config, or delete that object if it is left over", g.conflicting)
		case !errors.Is(err, errNoObject):
			return err
		}
	}
	done, err := g.charts.sync(ctx, wanted.charts, permit)
	if g.synced = nil; done {
		g.synced, g.syncedPermit, g.syncedAt, g.unsettled = wanted, permit, now, unsettled
	}
	return err
}

var errNoCharts = errors.New("it has no list of charts; to uninstall them all, write charts: []")

// report logs a problem once for as long as it lasts.
func (g *generator) report(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	switch {
	case problem == g.problem || err == nil:
	case errors.Is(err, errNoObject), errors.Is(err, errNoHelm), errors.Is(err, errNoCharts):
		g.log.Info("The k0s configuration declares no charts; leaving the Charts as they are", "why", problem)
	default:
		g.log.Error("Cannot apply the k0s configuration; nothing is pruned until that is corrected", "error", problem)
	}
	g.problem = problem
}
