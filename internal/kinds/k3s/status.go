package k3s

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

const (
	reasonNoJobNeeded = "NoJobNeeded"
	reasonGeneration  = "Generation"
)

// Report implements kinds.FrontEnd.
func (FrontEnd) Report(object client.Object, outcome release.Outcome) bool {
	chart := object.(*helmv1.HelmChart)
	before, conditions := chart.Status, conditionsOf(chart)
	changed := kinds.SetConditions(&conditions, chart.Generation, outcome)
	writer := kinds.ConditionWriter{Conditions: &conditions, Generation: chart.Generation}
	writer.Set(helmv1.ConditionObserved, metav1.ConditionTrue, reasonGeneration, strconv.FormatInt(chart.Generation, 10))
	status := &chart.Status
	if outcome.Reason == release.ReasonOtherWriter {
		// Failed and the rest are the built-in controller's again, and what it makes must be cleared when it stops.
		conditions = slices.DeleteFunc(conditions, showsHandOver)
		if !isHeld(chart) {
			*status = helmv1.HelmChartStatus{JobName: status.JobName}
		}
	} else {
		reportRelease(chart, &conditions, outcome.Head)
	}
	status.Conditions = nil
	for _, condition := range conditions {
		status.Conditions = append(status.Conditions, helmv1.Condition(condition))
	}
	if wasPruned(before) && status.JobName == before.JobName && slices.EqualFunc(before.Conditions, status.Conditions, sameText) {
		*status = before // The rest would be dropped again, and be missed on every pass.
		return false
	}
	return changed
}

// Retract implements kinds.Retractor.
// The built-in controller writes a status only when it makes a Job, and does not repeat a write that lost.
func (FrontEnd) Retract(object client.Object) {
	status := &object.(*helmv1.HelmChart).Status
	if slices.ContainsFunc(status.Conditions, func(c helmv1.Condition) bool { return c.Type == v1alpha1.ConditionReady }) {
		*status = helmv1.HelmChartStatus{JobName: status.JobName}
	}
}

func reportRelease(chart *helmv1.HelmChart, conditions *[]metav1.Condition, head *release.Head) {
	failed := *meta.FindStatusCondition(*conditions, v1alpha1.ConditionStalled)
	failed.Type = helmv1.ConditionFailed
	meta.SetStatusCondition(conditions, failed)
	// Only the engine reports a head, and it runs only after Clear has finished.
	if head == nil {
		return
	}
	status := &chart.Status
	status.Revision, status.Chart, status.Step = int32(head.Revision), v1alpha1.ChartStatus(head.Chart), head.Step
	status.LastDeployed = head.LastDeployed
	meta.SetStatusCondition(conditions, jobCondition(chart))
	if isHeld(chart) {
		status.JobName, status.TargetNamespace = "", head.Release.Namespace
	}
}

// withdrawReady comes before the work on an edit, which may begin with a slow download. Under the
// distributions' schema, kubectl wait cannot see that Ready is about an earlier generation.
func (f FrontEnd) withdrawReady(ctx context.Context, live client.Client, chart *helmv1.HelmChart) error {
	ready := meta.FindStatusCondition(conditionsOf(chart), v1alpha1.ConditionReady)
	if !wasPruned(chart.Status) || ready.Status != metav1.ConditionTrue ||
		ready.ObservedGeneration == 0 || ready.ObservedGeneration == chart.Generation {
		return nil
	}
	before := chart.DeepCopy()
	preparing := release.Status{Reason: release.ReasonPreparing, Message: "the HelmChart has changed"}
	f.Report(chart, release.Outcome{Status: preparing})
	err := live.Status().Patch(ctx, chart, kinds.LockedMergeFrom(before))
	if apierrors.IsConflict(err) {
		return nil // That change brings another pass.
	}
	return client.IgnoreNotFound(err)
}

// wasPruned recognizes a status that Pawl wrote and the distributions' schema has cut down.
func wasPruned(status helmv1.HelmChartStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(condition helmv1.Condition) bool {
		return condition.Type == v1alpha1.ConditionReady && condition.ObservedGeneration == 0
	})
}

func sameText(a, b helmv1.Condition) bool {
	return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message
}

// jobCondition also tells Clear what it has done: the built-in controller uses other reasons,
// and the message lists the fields that have had their event.
func jobCondition(chart *helmv1.HelmChart) metav1.Condition {
	condition := metav1.Condition{
		Type: helmv1.ConditionJobCreated, Status: metav1.ConditionTrue, ObservedGeneration: chart.Generation,
		Reason: reasonNoJobNeeded, Message: "Pawl runs Helm in no Job",
	}
	if fields := jobFields(chart.Spec); len(fields) > 0 {
		condition.Message += ", so it ignores " + strings.Join(fields, ", ")
	}
	if checkHelmVersion(chart.Spec) != nil {
		condition.Status, condition.Reason = metav1.ConditionFalse, string(ReasonUnsupportedVersion)
	}
	return condition
}

func showsHandOver(condition metav1.Condition) bool {
	return condition.Type == helmv1.ConditionJobCreated &&
		(condition.Reason == reasonNoJobNeeded || condition.Reason == string(ReasonUnsupportedVersion))
}

// jobFields lists the fields in use that only shape a Job.
func jobFields(spec helmv1.HelmChartSpec) (fields []string) {
	for name, set := range map[string]bool{
		"bootstrap": spec.Bootstrap, "jobImage": spec.JobImage != "",
		"podSecurityContext": spec.PodSecurityContext != nil, "securityContext": spec.SecurityContext != nil,
	} {
		if set {
			fields = append(fields, name)
		}
	}
	slices.Sort(fields)
	return fields
}

// conditionsOf puts back the generation that the distributions' schema drops.
func conditionsOf(chart *helmv1.HelmChart) (conditions []metav1.Condition) {
	var generation int64
	for _, condition := range chart.Status.Conditions {
		if condition.Type == helmv1.ConditionObserved {
			generation, _ = strconv.ParseInt(condition.Message, 10, 64) // Other text counts as no generation.
		}
	}
	for _, condition := range chart.Status.Conditions {
		condition.ObservedGeneration = cmp.Or(condition.ObservedGeneration, generation)
		conditions = append(conditions, metav1.Condition(condition))
	}
	return conditions
}

// Summarize implements kinds.FrontEnd.
func (f FrontEnd) Summarize(object client.Object) kinds.Summary {
	chart := object.(*helmv1.HelmChart)
	summary := kinds.SummarizeConditions(conditionsOf(chart), chart.Generation)
	if why := f.whyIgnored(chart); why != "" {
		summary = kinds.Summary{State: kinds.StatePending, Message: "Pawl leaves it alone, because " + why}
	}
	release := releaseOf(chart)
	summary.ReleaseName, summary.TargetNamespace = release.Name, release.Namespace
	summary.Revision, summary.Chart, summary.Step = chart.Status.Revision, chart.Status.Chart, chart.Status.Step
	summary.SetLastDeployed(chart.Status.LastDeployed)
	return summary
}

// ServerOf implements kinds.Contested.
func (FrontEnd) ServerOf(object client.Object) kinds.Server {
	chart := object.(*helmv1.HelmChart)
	isReady := func(c helmv1.Condition) bool { return c.Type == v1alpha1.ConditionReady }
	switch manager := chart.Annotations[helmv1.ManagedByAnnotation]; {
	case slices.ContainsFunc(chart.Status.Conditions, isReady), slices.Contains(chart.Finalizers, v1alpha1.Finalizer):
		return kinds.Pawl
	case manager == helmv1.ManagedByPawl:
	case manager == helmv1.ManagedByBuiltIn, chart.Status.JobName != "", slices.Contains(chart.Finalizers, helmv1.BuiltInFinalizer):
		return kinds.Distribution
	}
	return kinds.NoServer
}
