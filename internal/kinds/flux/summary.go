package flux

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release/records"
)

// reportToPawl keeps what Flux's conditions have no place for. A reason can hold no hyphen.
func (r report) reportToPawl() bool {
	state := kinds.StateOf(r.State)
	reason := string(state) + ":" + string(r.Reason)
	if r.isOperating() {
		reason += ":" + strings.ReplaceAll(r.Head.Step, "-", "_")
	}
	return r.Set(helmv2.ConditionPawl, state.Readiness(), fault.Reason(reason), r.Message)
}

// Summarize implements kinds.FrontEnd.
func (*FrontEnd) Summarize(object client.Object) kinds.Summary {
	declared := object.(*helmv2.HelmRelease)
	status, at := declared.Status, placeOf(declared)
	summary := kinds.Unreported
	own := meta.FindStatusCondition(status.Conditions, helmv2.ConditionPawl)
	if own != nil && own.ObservedGeneration == declared.Generation {
		parts := append(strings.Split(own.Reason, ":"), "", "")
		summary = kinds.Summary{
			State: kinds.State(parts[0]), Reason: parts[1], Step: strings.ReplaceAll(parts[2], "_", "-"), Message: own.Message,
		}
		summary.ReadObjectConditions(status.Conditions)
	} else if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); own == nil && ready != nil {
		// Its message is left out, since Pawl has not redacted that.
		summary.Message = fmt.Sprintf("%s serves it, and reports Ready=%s (%s)", kinds.HelmController, ready.Status, ready.Reason)
	}
	summary.Remote = declared.Spec.KubeConfig != nil
	summary.ReleaseName, summary.TargetNamespace, summary.Suspended = at.Name, at.Namespace, declared.Spec.Suspend
	if at.storage != at.Namespace {
		summary.StorageNamespace = at.storage
	}
	if len(status.History) == 0 {
		return summary
	}
	summary.Revision, summary.Chart = int32(status.History[0].Version), chartStatusOf(status.History[0])
	isDeployed := func(snapshot helmv2.Snapshot) bool { return snapshot.Status == string(records.Deployed) }
	if i := slices.IndexFunc(status.History, isDeployed); i < 0 {
		summary.SetLastDeployed(&v1alpha1.DeployedRevision{})
	} else if i > 0 {
		summary.SetLastDeployed(&v1alpha1.DeployedRevision{
			Revision: int32(status.History[i].Version), Chart: chartStatusOf(status.History[i]),
		})
	}
	return summary
}

// ServerOf implements kinds.Contested.
func (*FrontEnd) ServerOf(object client.Object) kinds.Server {
	conditions := object.(*helmv2.HelmRelease).Status.Conditions
	switch own := meta.FindStatusCondition(conditions, helmv2.ConditionPawl); {
	case own != nil && !strings.HasPrefix(own.Message, stillRuns):
		return kinds.Pawl
	case len(conditions) > 0:
		return kinds.HelmController
	}
	return kinds.NoServer
}

func chartStatusOf(snapshot helmv2.Snapshot) v1alpha1.ChartStatus {
	return v1alpha1.ChartStatus{Name: snapshot.ChartName, Version: snapshot.ChartVersion, AppVersion: snapshot.AppVersion}
}
