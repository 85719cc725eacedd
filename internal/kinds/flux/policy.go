package flux

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	retryOnFailure = "RetryOnFailure"
	legacyWait     = "legacy"
)

var (
	defaultTimeout       = &metav1.Duration{Duration: 5 * time.Minute}
	defaultRetryInterval = &metav1.Duration{Duration: 5 * time.Minute}

	crdPolicies = map[string]v1alpha1.CRDPolicy{
		"Skip": v1alpha1.CRDsSkip, "Create": v1alpha1.CRDsCreate, "CreateReplace": v1alpha1.CRDsCreateAndUpdate,
	}
	driftModes = map[string]v1alpha1.DriftMode{
		"disabled": v1alpha1.DriftOff, "warn": v1alpha1.DriftWarn, "enabled": v1alpha1.DriftCorrect,
	}
	propagations = map[string]metav1.DeletionPropagation{
		"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground,
		"orphan": metav1.DeletePropagationOrphan,
	}
)

// policiesOf returns that of an upgrade, and those of the other verbs.
func (f *FrontEnd) policiesOf(spec helmv2.HelmReleaseSpec) (release.Policy, map[records.Verb]release.Policy) {
	install := f.deployPolicy(spec, spec.Install.Deploy)
	install.Options.ClientSide = !ptr.Deref(spec.Install.ServerSideApply, !f.Gates[GateHelm3Defaults])
	if spec.Install.SkipCRDs && spec.Install.CRDs == "" {
		install.CRDs, install.UpdatesOwnCRDs = v1alpha1.CRDsSkip, false
	}

	upgrade := replacing(f.deployPolicy(spec, spec.Upgrade.Deploy), spec.Upgrade.Replacement)
	if remediation := spec.Upgrade.Remediation; !f.retriesOnFailure(spec.Upgrade.Strategy) {
		// The strategy uninstall would destroy data, so it rolls back too.
		remediatesLast := ptr.Deref(remediation.RemediateLastFailure, remediation.Retries > 0)
		upgrade.RollbackOnFailure, upgrade.KeepLastFailure = remediatesLast || remediation.Retries != 0, !remediatesLast
	}

	rollback := replacing(release.Policy{Options: f.optionsOf(spec, spec.Rollback.Run), CRDs: upgrade.CRDs}, spec.Rollback.Replacement)

	of := spec.Uninstall
	uninstall := release.Policy{Options: f.optionsOf(spec, helmv2.Run{Timeout: of.Timeout, DisableHooks: of.DisableHooks})}
	uninstall.Options.Removal = records.Removal{
		KeepHistory: of.KeepHistory, NoWait: of.DisableWait, Propagation: propagations[of.DeletionPropagation],
	}
	return upgrade, map[records.Verb]release.Policy{
		records.Install: install, records.Rollback: rollback, records.Uninstall: uninstall,
	}
}

func (f *FrontEnd) optionsOf(spec helmv2.HelmReleaseSpec, run helmv2.Run) records.Options {
	return records.Options{
		Timeout: cmp.Or(run.Timeout, spec.Timeout, defaultTimeout).Duration, NoHooks: run.DisableHooks, ForceConflicts: true,
		Wait: !run.DisableWait, WaitForJobs: !run.DisableWait && !run.DisableWaitForJobs, WaitForBuiltIn: f.waitsAsHelm3(spec),
	}
}

func (f *FrontEnd) deployPolicy(spec helmv2.HelmReleaseSpec, deploy helmv2.Deploy) release.Policy {
	policy := release.Policy{
		Options: f.optionsOf(spec, deploy.Run), CRDs: cmp.Or(crdPolicies[deploy.CRDs], v1alpha1.CRDsCreate),
		SkipSchemaValidation: deploy.DisableSchemaValidation, Retries: max(deploy.Remediation.Retries, release.Unlimited),
	}
	if f.retriesOnFailure(deploy.Strategy) {
		policy.Retries, policy.RetryInterval = release.Unlimited, cmp.Or(deploy.Strategy.RetryInterval, defaultRetryInterval).Duration
	}
	// helm-controller's Create is an apply when it works server-side, whatever its manual says, and releases rely on that.
	policy.UpdatesOwnCRDs = policy.CRDs == v1alpha1.CRDsCreate
	policy.Options.TakeOwnership = !deploy.DisableTakeOwnership
	if policy.Options.Test = spec.Test.Enable; spec.Test.Enable {
		policy.Options.Tests = testsOf(spec)
		policy.Options.Tests.IgnoreFailures = ptr.Deref(deploy.Remediation.IgnoreTestFailures, spec.Test.IgnoreFailures)
	}
	return policy
}

func testsOf(spec helmv2.HelmReleaseSpec) records.TestOptions {
	tests := records.TestOptions{Timeout: cmp.Or(spec.Test.Timeout, spec.Timeout, defaultTimeout).Duration}
	for _, filter := range spec.Test.Filters {
		if filter.Exclude {
			tests.Skip = append(tests.Skip, filter.Name)
		} else {
			tests.Only = append(tests.Only, filter.Name)
		}
	}
	return tests
}

func replacing(policy release.Policy, how helmv2.Replacement) release.Policy {
	policy.Options.Replace, policy.Options.CleanUp = how.Force, how.CleanupOnFail
	policy.Options.ClientSide = how.ServerSideApply == "disabled"
	policy.KeepClientSide = cmp.Or(how.ServerSideApply, "auto") == "auto"
	return policy
}

func (f *FrontEnd) retriesOnFailure(strategy helmv2.Strategy) bool {
	return strategy.Name == retryOnFailure || (strategy.Name == "" && f.Gates[GateRetryOnFailure])
}

func (f *FrontEnd) waitsAsHelm3(spec helmv2.HelmReleaseSpec) bool {
	return spec.WaitStrategy.Name == legacyWait || (spec.WaitStrategy.Name == "" && f.Gates[GateHelm3Defaults])
}

func driftOf(detection helmv2.DriftDetection) v1alpha1.Drift {
	drift := v1alpha1.Drift{Mode: cmp.Or(driftModes[detection.Mode], v1alpha1.DriftOff)}
	for _, rule := range detection.Ignore {
		of := ptr.Deref(rule.Target, helmv2.Selector{})
		ignore := v1alpha1.DriftIgnore{Paths: rule.Paths, Target: &v1alpha1.PatchTarget{
			Group: of.Group, Version: of.Version, Kind: of.Kind, Name: of.Name, Namespace: of.Namespace,
			LabelSelector: of.LabelSelector, AnnotationSelector: of.AnnotationSelector,
		}}
		if slices.Contains(rule.Paths, "") { // That is the whole object.
			ignore.Paths = nil
		} else if len(rule.Paths) == 0 {
			continue
		}
		drift.Ignore = append(drift.Ignore, ignore)
	}
	const disabled = helmv2.DriftDetectionKey + "=disabled"
	drift.Ignore = append(drift.Ignore,
		v1alpha1.DriftIgnore{Target: &v1alpha1.PatchTarget{LabelSelector: disabled}},
		v1alpha1.DriftIgnore{Target: &v1alpha1.PatchTarget{AnnotationSelector: disabled}})
	return drift
}
