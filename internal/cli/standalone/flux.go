package standalone

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kube/forward"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/report"
)

// prepareFlux gives HelmReleases the flags of the controller that serves them, as far as the user may see those.
func (s *Session) prepareFlux(ctx context.Context, front *flux.FrontEnd) {
	if settings := s.options.Rehearsed; settings != nil {
		s.trust = new(front.Rehearse(*settings, s.api))
		s.loadFlux = func() string { return cmp.Or(settings.Namespace, flux.DefaultNamespace) }
		return
	}
	s.loadFlux = sync.OnceValue(func() string {
		setup, _ := flux.ReadSetup(ctx, s.api, "")
		settings, _ := setup.Successor(nil)
		if setup.Pawl.ServesFlux() {
			settings = setup.Pawl.Settings
		}
		front.DefaultServiceAccount, front.Gates = settings.DefaultServiceAccount, settings.Gates
		front.NoCrossNamespaceRefs = settings.NoCrossNamespaceRefs
		return setup.Namespace
	})
}

// tunnel reaches an artifact on a Service. A tenant can write its address, and must not steer the user's rights to any pod.
func (s *Session) tunnel(host string) source.Dial {
	service, isService := forward.ServiceAt(host)
	if !isService {
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if service.Namespace != s.loadFlux() && !s.options.TrustCluster {
			return nil, fault.Permanent(source.ReasonSourceUnavailable, "the artifact is on Service %s, outside Flux's namespace %s; "+
				"to port-forward there with your own rights, run pawl diff with --trust", service, s.loadFlux())
		}
		conn, err := s.forward.DialContext(ctx, network, address)
		if err != nil {
			return nil, fault.Permanent(source.ReasonSourceUnavailable, "cannot %w; fetching an artifact takes a ready pod, and in "+
				"its namespace the rights to get services, list pods and create pods/portforward", err)
		}
		return conn, nil
	}
}

// Foresee implements doctor.Rehearsal.
func (s *Session) Foresee(ctx context.Context, live report.Declaration) (*prepare.Preview, error) {
	declared, err := s.Live(ctx, live.Kind, live.Object)
	if err != nil {
		return nil, err
	}
	plan, err := s.Preview(ctx, declared)
	if err != nil && userIsRefused(declared.Intent, err) {
		return nil, errors.New("you lack the rights to find out: " + err.Error())
	}
	return plan, err
}

// userIsRefused tells a refusal of the user's own account from one of the account that the release acts as.
func userIsRefused(intent *release.Intent, err error) bool {
	return apierrors.IsForbidden(intent.Invalid) || strings.Contains(err.Error(), "impersonate") ||
		(fault.ReasonOf(err) == release.ReasonForbidden && !intent.IsRestricted())
}
