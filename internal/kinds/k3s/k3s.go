// Package k3s is the front end for HelmChart and HelmChartConfig, the Helm API of k3s and RKE2.
package k3s

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// ReasonUnsupportedVersion is for a HelmChart that asks for Helm 2.
const ReasonUnsupportedVersion fault.Reason = "UnsupportedVersion"

const (
	defaultTimeout = 5 * time.Minute
	maxHistory     = 10
	// maxRetries caps backOffLimit, because each retry costs a revision and may run hooks.
	maxRetries     = 12
	maxReleaseName = 53
)

var chartKind = helmv1.GroupVersion.WithKind("HelmChart")

// FrontEnd implements kinds.FrontEnd, kinds.Accompanied, kinds.Pinner, kinds.Retractor and kinds.Successor.
type FrontEnd struct {
	// BuiltInRuns says that the distribution's controller still runs, so Pawl serves only the charts that name it.
	BuiltInRuns bool
	// Detector may be nil.
	Detector *Detector
	// Confined applies Pawl's own rules of trust.
	Confined bool
	// Connection supplies the cluster's CA. It may be nil.
	Connection *rest.Config
	// APIAddress is the host and port that %{KUBERNETES_API}% stands for.
	APIAddress string
}

// Kind implements kinds.FrontEnd.
func (f FrontEnd) Kind() kinds.Kind {
	return kinds.Kind{
		GroupVersionKind:   chartKind,
		NewObject:          func() client.Object { return &helmv1.HelmChart{} },
		NewList:            func() client.ObjectList { return &helmv1.HelmChartList{} },
		Finalizer:          v1alpha1.Finalizer,
		InheritedFinalizer: helmv1.BuiltInFinalizer,
		Privileged:         func(string) bool { return !f.Confined },
	}
}

// Serves implements kinds.FrontEnd.
func (f FrontEnd) Serves(object client.Object) bool {
	return f.whyIgnored(object.(*helmv1.HelmChart)) == ""
}

func (f FrontEnd) whyIgnored(chart *helmv1.HelmChart) string {
	_, unmanaged := chart.Annotations[helmv1.UnmanagedAnnotation]
	manager, claimed := chart.Annotations[helmv1.ManagedByAnnotation]
	builtIn := !claimed || manager == helmv1.ManagedByBuiltIn
	switch {
	case unmanaged:
		return "it has the annotation " + helmv1.UnmanagedAnnotation
	case chart.Spec.Chart == "" && chart.Spec.ChartContent == "":
		return "it has neither chart nor chartContent"
	case manager == helmv1.ManagedByPawl, builtIn && !f.BuiltInRuns:
		return ""
	}
	return fmt.Sprintf("its annotation %s is %q", helmv1.ManagedByAnnotation, manager)
}

// Companions implements kinds.Accompanied.
func (FrontEnd) Companions() []kinds.Companion {
	return []kinds.Companion{{
		Object: &helmv1.HelmChartConfig{},
		Affects: func(_ context.Context, _ client.Reader, changed client.Object) []client.ObjectKey {
			return []client.ObjectKey{client.ObjectKeyFromObject(changed)}
		},
	}}
}

// Spec implements kinds.FrontEnd.
func (f FrontEnd) Spec(ctx context.Context, companions client.Reader, object client.Object) (release.Intent, error) {
	config := &helmv1.HelmChartConfig{}
	if err := companions.Get(ctx, client.ObjectKeyFromObject(object), config); client.IgnoreNotFound(err) != nil {
		return release.Intent{}, fmt.Errorf("read the HelmChartConfig: %w", err)
	}
	chart := object.(*helmv1.HelmChart)
	builtIn, err := f.Detector.detect(ctx, chart)
	intent := f.translate(chart, config.Spec)
	intent.OtherWriter = builtIn.running
	return intent, err
}

func (f FrontEnd) translate(chart *helmv1.HelmChart, config helmv1.HelmChartConfigSpec) release.Intent {
	spec := chart.Spec
	serverSide := cmp.Or(config.ServerSide, spec.ServerSide, helmv1.ServerSideAuto)
	ref, refErr := f.chartRef(spec)
	timeout, timeoutErr := parseDuration("spec.timeout", spec.Timeout)
	interval, intervalErr := parseDuration("annotation "+helmv1.IntervalAnnotation, chart.Annotations[helmv1.IntervalAnnotation])
	translated := release.Spec{
		Release:    releaseOf(chart),
		Invalid:    cmp.Or(checkHelmVersion(spec), checkName(chart.Name), checkNotMoved(chart), refErr, timeoutErr, intervalErr),
		Vocabulary: remedy.HelmChart,
		Chart:      ref,
		Interval:   interval,
		Values:     valueLayers(chart, config),
		Policy: release.Policy{
			Options: records.Options{
				Timeout:        cmp.Or(timeout, defaultTimeout),
				ForceConflicts: ptr.Deref(config.ForceConflicts, spec.ForceConflicts),
				ClientSide:     serverSide == helmv1.ServerSideFalse,
				TakeOwnership:  spec.TakeOwnership,
			},
			KeepClientSide: serverSide == helmv1.ServerSideAuto,
			CRDs:           v1alpha1.CRDsCreate,
			Retries:        retries(spec, config),
		},
		CreateNamespace: spec.CreateNamespace,
		CRDsInUse:       release.LeaveCRDsInUse,
		MaxHistory:      maxHistory,
	}
	if checkName(chart.Name) != nil {
		translated.Release.Name = "" // It has no records, and the API server may refuse even to look for them.
	}
	if spec.Driver == helmv1.DriverConfigMap {
		translated.Driver = records.ConfigMaps
	}
	if spec.ChartContent == "" {
		access := f.accessFor(chart, ref)
		translated.Access, translated.AccessFrom = access.credentials, access.references()
	}
	return release.Intent{
		Spec:   translated,
		Compat: release.Compat{Inherited: isInherited(chart), ReusesValues: isInherited(chart), RefuseInvalid: true},
	}
}

func retries(spec helmv1.HelmChartSpec, config helmv1.HelmChartConfigSpec) int {
	policy := spec.FailurePolicy
	// The distributions' schema writes reinstall into every config, so that word shows no choice.
	if config.FailurePolicy != helmv1.FailureReinstall {
		policy = cmp.Or(config.FailurePolicy, policy)
	}
	if policy == helmv1.FailureAbort {
		return 0
	}
	return int(max(0, min(ptr.Deref(spec.BackOffLimit, maxRetries), maxRetries)))
}

func isInherited(chart *helmv1.HelmChart) bool {
	return slices.Contains(chart.Finalizers, helmv1.BuiltInFinalizer) ||
		chart.Annotations[helmv1.ManagedByAnnotation] == helmv1.ManagedByBuiltIn || chart.Status.JobName != ""
}

func checkHelmVersion(spec helmv1.HelmChartSpec) error {
	if spec.HelmVersion != "" && spec.HelmVersion != "v3" {
		return fault.Permanent(ReasonUnsupportedVersion, "spec.helmVersion is %q, and only v3 is accepted; remove the field",
			spec.HelmVersion)
	}
	return nil
}

func checkName(name string) error {
	if len(name) > maxReleaseName {
		return fault.Permanent(kinds.ReasonSpecInvalid,
			"Helm allows release names of at most %d characters; give the HelmChart a shorter name", maxReleaseName)
	}
	return nil
}

// parseDuration returns zero for no text.
func parseDuration(field, text string) (time.Duration, error) {
	duration, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || (duration != 0 && duration < time.Second) {
		return 0, fault.Permanent(kinds.ReasonSpecInvalid,
			"%s is %q; write a duration of at least 1s, such as 90s or 10m", field, text)
	}
	return duration, nil
}

// Pin implements kinds.Pinner. The distributions' schema lets targetNamespace be edited.
func (FrontEnd) Pin(object client.Object) {
	kinds.Pin(object, releaseOf(object.(*helmv1.HelmChart)))
}

// releaseOf believes a pin only beside Pawl's finalizer: the built-in controller may have moved a chart that it got back.
// That controller drops status.targetNamespace, which in turn outlasts a kubectl replace.
func releaseOf(chart *helmv1.HelmChart) manifest.Release {
	if release, pinned := kinds.Pinned(chart); pinned && isHeld(chart) {
		return manifest.Release{Namespace: release.Namespace, Name: chart.Name}
	}
	return manifest.Release{Namespace: cmp.Or(chart.Status.TargetNamespace, declaredNamespace(chart)), Name: chart.Name}
}

func declaredNamespace(chart *helmv1.HelmChart) string {
	return cmp.Or(chart.Spec.TargetNamespace, chart.Namespace)
}

func isHeld(chart *helmv1.HelmChart) bool {
	return slices.Contains(chart.Finalizers, v1alpha1.Finalizer)
}

// checkNotMoved refuses what would install a second release, and leave the first to nobody.
func checkNotMoved(chart *helmv1.HelmChart) error {
	if actual := releaseOf(chart).Namespace; actual != declaredNamespace(chart) {
		return fault.Permanent(kinds.ReasonReleaseMoved, "the release is in namespace %[1]s, and Helm cannot move it to %[2]s; "+
			"set spec.targetNamespace back to %[1]s, or delete this HelmChart, which uninstalls it, and create it again",
			actual, declaredNamespace(chart))
	}
	return nil
}

// matchPinToFinalizer pins a chart that Pawl holds, and unpins one that it does not.
func matchPinToFinalizer(chart *helmv1.HelmChart) {
	if _, pinned := kinds.Pinned(chart); !isHeld(chart) {
		kinds.Unpin(chart)
	} else if !pinned {
		kinds.Pin(chart, releaseOf(chart))
	}
}
