package flux

import (
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

var (
	// retold are the engine's events that a condition has in Flux's words.
	retold = []fault.Reason{
		release.EventInstalled, release.EventUpgraded, release.EventRolledBack, release.EventTestFailed,
		release.EventInstallFailed, release.EventUpgradeFailed, release.EventRollbackFailed,
	}
	// unrelayed events call for no action, and helm-controller has none like them, so no Alert is to fire on them.
	unrelayed = []fault.Reason{
		release.EventAdopted, release.EventOrphaned, release.EventInputWarning, release.ReasonSuperseded, release.ReasonOtherWriter,
	}
)

// Narrate implements kinds.Narrator.
func (*FrontEnd) Narrate(before, after client.Object, outcome release.Outcome) (events []release.Event) {
	was, is := before.(*helmv2.HelmRelease).Status, after.(*helmv2.HelmRelease).Status
	for _, event := range outcome.Events {
		events = append(events, inFluxsWords(event, was, is)...)
	}
	told := []string{helmv2.ConditionReleased, helmv2.ConditionTestSuccess, helmv2.ConditionRemediated}
	switch {
	case outcome.Reason == release.ReasonOtherWriter:
		told = []string{helmv2.ConditionPawl}
	case outcome.State == release.Ready, outcome.State == release.Suspended, outcome.AboutLastTry,
		outcome.Reason == ReasonSourceNotReady:
	case meta.IsStatusConditionFalse(is.Conditions, v1alpha1.ConditionReady):
		told = append(told, v1alpha1.ConditionReady)
	}
	for _, conditionType := range told {
		now, then := meta.FindStatusCondition(is.Conditions, conditionType), meta.FindStatusCondition(was.Conditions, conditionType)
		if now != nil && (then == nil || then.Message != now.Message) {
			reason := fault.Reason(strings.TrimPrefix(now.Reason, string(kinds.StateStalled)+":"))
			isBad := now.Status == metav1.ConditionFalse && reason != release.ReasonDependencyNotReady
			events = append(events, release.Event{Reason: reason, Message: now.Message, Warning: isBad})
		}
	}
	return events
}

// inFluxsWords gives the events that helm-controller has for one of the engine's.
func inFluxsWords(event release.Event, was, is helmv2.HelmReleaseStatus) []release.Event {
	if slices.Contains(retold, event.Reason) {
		return nil
	}
	if event.Reason == release.EventUninstalled {
		event.Reason, event.Message = reasonOf(string(records.Uninstall), true), "Helm uninstall succeeded"
		if len(is.History) > 0 {
			event.Message += " for " + describe(is.History[0])
		}
	}
	if len(is.History) == 0 {
		return []release.Event{event}
	}
	state := "Cluster state of release " + nameOf(is.History[0])
	detected := state + " has drifted from the desired state:\n" + event.Message
	switch event.Reason {
	case release.EventDriftDetected:
		event.Message = detected
	case release.EventDriftCorrected:
		event.Message = state + " has been corrected:\n" + event.Message
		if !meta.IsStatusConditionTrue(was.Conditions, v1alpha1.ConditionDrifted) { // An Alert for errors must hear of it too.
			return []release.Event{{Reason: release.EventDriftDetected, Message: detected, Warning: true}, event}
		}
	}
	return []release.Event{event}
}

// Relay implements kinds.Narrator.
func (f *FrontEnd) Relay(object client.Object, event release.Event) {
	declared := object.(*helmv2.HelmRelease)
	if slices.Contains(unrelayed, event.Reason) || (declared.Spec.Suspend && event.Reason == release.EventDriftDetected) {
		return
	}
	host, _ := os.Hostname() // It only names the sender.
	f.relay.add(notification{
		InvolvedObject: corev1.ObjectReference{
			APIVersion: helmv2.GroupVersion.String(), Kind: helmReleaseKind.Kind,
			Namespace: declared.Namespace, Name: declared.Name, UID: declared.UID, ResourceVersion: declared.ResourceVersion,
		},
		Severity: map[bool]string{false: "info", true: "error"}[event.Warning], Timestamp: metav1.Now(),
		Reason: event.Reason, Message: event.Message, Metadata: metadataOf(declared, event),
		ReportingController: controllerName, ReportingInstance: host,
	})
}

// metadataOf describes the revision that an event names, and passes on what the HelmRelease has for all its events.
func metadataOf(declared *helmv2.HelmRelease, event release.Event) map[string]string {
	metadata := map[string]string{}
	for key, value := range declared.Annotations {
		if strings.HasPrefix(key, "event.toolkit.fluxcd.io/") {
			metadata[key] = value
		}
	}
	named := slices.IndexFunc(declared.Status.History, func(snapshot helmv2.Snapshot) bool {
		failure := fmt.Sprintf("%s: revision %d:", chartOf(snapshot), snapshot.Version)
		return strings.Contains(event.Message, "release "+nameOf(snapshot)+" ") || strings.Contains(event.Message, failure)
	})
	if named < 0 {
		return metadata
	}
	about := declared.Status.History[named]
	for key, value := range map[string]string{
		"revision": about.ChartVersion, "token": about.ConfigDigest, "app-version": about.AppVersion, "oci-digest": about.OCIDigest,
	} {
		if value != "" {
			metadata[helmv2.GroupVersion.Group+"/"+key] = value
		}
	}
	return metadata
}
