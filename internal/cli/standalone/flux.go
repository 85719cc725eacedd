package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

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

// tunnel reaches an artifact on a Service.
func (s *Session) tunnel(host string) source.Dial {
	service, isService := forward.ServiceAt(host)
	if !isService {
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if !flux.HasArtifacts(service, s.loadFlux()) && !s.options.TrustCluster {
			return nil, fault.Permanent(source.ReasonSourceUnavailable, "the artifact is on Service %s, not on a source-* of "+
				"Flux's namespace %s; to port-forward there with your own rights, run pawl diff with --trust", service, s.loadFlux())
		}
		conn, err := s.forward.DialContext(ctx, network, address)
		if err != nil {
			return nil, fault.Permanent(source.ReasonSourceUnavailable, "cannot %s; fetching an artifact takes a ready pod, and in "+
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
		return nil, errors.New("a right is missing, which Pawl itself may have: " + err.Error())
	}
	return plan, err
}

// userIsRefused tells a refusal of the user from one of the account that the release acts as. Only its text has come this far.
func userIsRefused(intent *release.Intent, err error) bool {
	switch account := cmp.Or(intent.Target.Account, intent.Account); fault.ReasonOf(err) {
	case release.ReasonForbidden:
		return !strings.Contains(err.Error(), fmt.Sprintf("User %q", serviceaccount.MakeUsername(account.Namespace, account.Name)))
	case flux.ReasonAccessDenied:
		return strings.Contains(err.Error(), "is forbidden")
	case release.ReasonKubeConfigMissing:
		return strings.Contains(err.Error(), "may not read")
	}
	return false
}
