package flux

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// hasReported reports whether the status tells of a release. helm-controller sets storageNamespace before it installs.
func hasReported(declared *helmv2.HelmRelease) bool {
	return len(declared.Status.History) > 0 || declared.Status.StorageNamespace != ""
}

// lastTryOf reads helm-controller's verdict. The history alone is no verdict, since Pawl lists anyone's revisions there.
func lastTryOf(declared *helmv2.HelmRelease) (none release.InheritedTry) {
	status := declared.Status
	released := meta.FindStatusCondition(status.Conditions, helmv2.ConditionReleased)
	postRenderers, commonMetadata := shapeDigests(declared.Spec)
	if released == nil || len(status.History) == 0 ||
		status.ObservedPostRenderersDigest != postRenderers || status.ObservedCommonMetadataDigest != commonMetadata {
		return none
	}
	tried := status.History[0]
	if meta.FindStatusCondition(status.Conditions, helmv2.ConditionRemediated) != nil && len(status.History) > 1 {
		tried = status.History[1]
	}
	failures := int(cmp.Or(status.UpgradeFailures, status.InstallFailures))
	hasFailed := released.Status == metav1.ConditionFalse ||
		meta.IsStatusConditionFalse(status.Conditions, helmv2.ConditionTestSuccess)
	switch {
	case tried.Status == string(records.Deployed) && strings.Contains(released.Message, describe(tried)):
		return release.InheritedTry{Revision: tried.Version}
	case tried.Status != string(records.Deployed) && hasFailed && failures > 0 &&
		status.LastAttemptedGeneration == declared.Generation:
		return release.InheritedTry{Revision: tried.Version, Failures: failures}
	}
	return none
}

// hasRelease reports whether either controller has begun to install one.
func hasRelease(declared *helmv2.HelmRelease) bool {
	return hasReported(declared) || declared.Annotations[kinds.InventoryAnnotation] != ""
}

// hasInheritedFailedTest reports a failure that only the status shows: helm-controller leaves such a revision deployed.
func hasInheritedFailedTest(declared *helmv2.HelmRelease) bool {
	status := declared.Status
	return len(status.History) > 0 && status.History[0].Status == string(records.Deployed) && !ignoresTests(declared) &&
		meta.IsStatusConditionFalse(status.Conditions, helmv2.ConditionTestSuccess) &&
		meta.FindStatusCondition(status.Conditions, helmv2.ConditionRemediated) == nil
}
