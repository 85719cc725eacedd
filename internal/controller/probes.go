package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/internal/controller/logging"
)

// checkPatience lets both checks answer within the second that a kubelet allows by default.
const checkPatience = 450 * time.Millisecond

// addProbes makes liveness depend on nothing outside the process, and readiness not on the lease:
// a new replica must be ready while the old one still leads.
func addProbes(ctx context.Context, mgr manager.Manager, mirrored mirrors, heard *contact, options Options) error {
	// Controllers ask for their caches only once they lead, which would leave a standby nothing to wait for.
	var served []client.Object
	for _, api := range options.APIs {
		if api.FrontEnd != nil {
			served = append(served, api.FrontEnd.Kind().NewObject())
		}
		for _, kind := range api.Generators {
			served = append(served, kind.NewObject())
		}
	}
	for _, object := range served {
		// The CRDs that must be there have been checked for.
		if _, err := mgr.GetCache().GetInformer(ctx, object, cache.BlockUntilSynced(false)); err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	filled := func(ctx context.Context) error {
		if !mgr.GetCache().WaitForCacheSync(ctx) || mirrored.await(ctx) != nil {
			return errors.New("they have not been filled; if that lasts, the log says what cannot be listed")
		}
		return nil
	}
	reachable := func(ctx context.Context) error {
		if !heard.doubted.Load() {
			return nil
		}
		if err := server.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error(); err != nil {
			return fmt.Errorf("it does not answer: %w", err)
		}
		return nil
	}
	return errors.Join(
		mgr.AddHealthzCheck("running", healthz.Ping),
		mgr.AddReadyzCheck("caches", promptly(filled)),
		mgr.AddReadyzCheck("api-server", promptly(reachable)),
	)
}

func promptly(check func(context.Context) error) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), checkPatience)
		defer cancel()
		return check(ctx)
	}
}

// contact knows whether the last request to the API server failed, so that a probe needs one of its own only in doubt.
type contact struct{ doubted atomic.Bool }

func (c *contact) observe(next http.RoundTripper) http.RoundTripper {
	return logging.Observer{Next: next, Note: func(failure error) { c.doubted.Store(failure != nil) }}
}
