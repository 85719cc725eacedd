package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/remedy"
)

var helmOps = &OwnerKind{
	crd:       optionalKind{bundle.KindHelmOp, "helmops"},
	NewObject: func() client.Object { return &fleetv1.HelmOp{} },
	NewList:   func() client.ObjectList { return &fleetv1.HelmOpList{} },
	Polling:   fleetv1.ConditionPolled, Source: "the chart's source",

	fleetsFinalizer: fleetv1.HelmOpFinalizer, updating: "Updating", advice: remedy.HelmOp, retirement: retireHelmOpDeployment,
}

// observedFormat is the message of the condition Observed.
const observedFormat = "generation %d"

// helmOp has a HelmOp's particulars.
type helmOp struct{ *fleetv1.HelmOp }

func (h helmOp) owner() *Owner {
	status := Status{BundlesStatus: h.Status.BundlesStatus, Revision: Revision{Version: h.Status.Version}}
	if status.Condition(fleetv1.ConditionSupported).Reason == string(release.ReasonOtherWriter) {
		status.ObservedGeneration = h.Generation // The status is Fleet's, and does not say.
	} else {
		// Without the condition, no generation has been observed.
		_, _ = fmt.Sscanf(status.Condition(fleetv1.ConditionObserved).Message, observedFormat, &status.ObservedGeneration)
	}
	helm := ptr.Deref(h.Spec.Helm, fleetv1.HelmOptions{})
	interval, _ := time.ParseDuration(h.Spec.PollingInterval)
	return &Owner{
		ObjectMeta: &h.ObjectMeta, Object: h.HelmOp, Kind: helmOps, Paused: h.Spec.Paused, Status: status,
		particulars: h, keepResources: h.Spec.KeepResources, address: helm.Repo + " " + helm.Chart,
		polls: interval > 0, pollingInterval: h.Spec.PollingInterval,
	}
}

func (h helmOp) statusChange(to Status) (before, after any) {
	observed := fleetv1.Condition{
		Type: fleetv1.ConditionObserved, Status: metav1.ConditionTrue, Message: fmt.Sprintf(observedFormat, to.ObservedGeneration),
	}
	isObserved := func(c fleetv1.Condition) bool { return c.Type == observed.Type }
	to.Conditions = append(slices.DeleteFunc(slices.Clone(to.Conditions), isObserved), observed)
	if _, stale := h.inherited(); stale {
		to.Version = "" // Beside the new generation, it would pass for that one's.
	}
	return h.Status, fleetv1.HelmOpStatus{BundlesStatus: to.BundlesStatus, Version: to.Version}
}

func (h helmOp) breach(r rules) error {
	return cmp.Or(bundle.OfHelmOp(h.HelmOp).Err, r.helmOps.refusal(h.Spec))
}

func (h helmOp) lacksDefaults(r rules) bool { return r.helmOps.applyDefaults(new(h.Spec)) }

// takeDefaults changes only this pass's copy, since Fleet does not store a HelmOp's.
func (h helmOp) takeDefaults(_ context.Context, _ *service, r rules) (bool, error) {
	r.helmOps.applyDefaults(&h.Spec)
	return true, nil
}

func (helmOp) unsupported() []string { return nil }

func (h helmOp) secrets() []string { return []string{h.Spec.HelmSecretName} }

func (h helmOp) namedReleases() []client.ObjectKey { return bundle.NamedReleases(h.HelmOp) }

// inherited returns the status's version while there is no pin. It is stale if Pawl wrote it for an earlier spec.
// Fleet's status does not say which spec it is about.
func (h helmOp) inherited() (version string, stale bool) {
	if stored, _ := pinOf(h); stored.UID == h.UID {
		return "", false
	}
	observed := h.owner().Status.ObservedGeneration
	return h.Status.Version, 0 < observed && observed < h.Generation
}

// resolve asks only about a range. The first answer is the version that Fleet had chosen, if the chart has it,
// so that a takeover moves nothing.
func (h helmOp) resolve(ctx context.Context, s *service, since time.Time, hurried bool) (Revision, error) {
	b := bundle.OfHelmOp(h.HelmOp)
	if declared := native.SourceRef(b.RemoteChart(bundle.ChartAccess{})); !declared.Floating() {
		return Revision{Version: declared.Version}, nil
	}
	login, err := h.login(ctx, s)
	if err != nil {
		return Revision{}, err
	}
	credentials, err := source.CredentialsFromSecret(login.entries())
	if err != nil {
		return Revision{}, fmt.Errorf("spec.helmSecretName: %w", err)
	}
	if credentials = credentials.Within(s.reachOf(h.Namespace)); hurried {
		credentials = credentials.Hurried(since)
	}
	stored, _ := pinOf(h)
	ref := native.SourceRef(b.RemoteChart(login.access())).From(stored.Version)
	first := ref
	if version, stale := h.inherited(); !stale && source.InRange(version, cmp.Or(ref.Version, "*")) {
		first.Version = version
	}
	archive, err := s.Fetcher.Fetch(ctx, first, credentials, time.Since(since))
	if first.Version != ref.Version && fault.ReasonOf(err) == source.ReasonChartNotFound {
		archive, err = s.Fetcher.Fetch(ctx, ref, credentials, time.Since(since))
	}
	if err != nil {
		var secrets redact.Redactor
		secrets.Add(login.Password)
		return Revision{}, errors.New(remedy.HelmOp.Reword(secrets.Error(err.Error())))
	}
	return Revision{Version: archive.Version}, nil
}

// login lets the spec alone say whether certificates are checked, as Fleet does.
func (h helmOp) login(ctx context.Context, s *service) (helmLogin, error) {
	login, err := s.readLogin(ctx, h.Namespace, h.Spec.HelmSecretName)
	login.InsecureSkipVerify = h.Spec.InsecureSkipTLSVerify
	return login, err
}

func (h helmOp) gather(ctx context.Context, s *service, at pin) (from inputs, err error) {
	login, err := h.login(ctx, s)
	if err != nil {
		return from, err
	}
	// Fleet gives the bundle only spec.labels, and more could change what a dependsOn selects. But a set must stay in the shard.
	op := h.DeepCopy()
	var shard labels.Requirements
	if s.Shard != nil {
		shard, _ = s.Shard.Requirements()
	}
	maps.DeleteFunc(op.Labels, func(key, _ string) bool {
		return !slices.ContainsFunc(shard, func(r labels.Requirement) bool { return r.Key() == key })
	})
	from = inputs{
		owner: h.owner(), bundles: []bundle.Bundle{bundle.OfHelmOp(op)}, base: bundle.Input{HelmOp: op, Version: at.Version},
	}
	from.charts.general, err = s.chartAccess(ctx, from.owner, "a HelmOp's chart", h.Spec.HelmSecretName, login)
	return from, err
}
