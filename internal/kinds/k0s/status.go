package k0s

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

// The line in status.status says all that the conditions do, in a field that the CRD of k0s keeps.
const lineFormat = "%s (%s) at generation %d: %s"

// unhealthyLine follows that line while Healthy is false.
const unhealthyLine = "\nUnhealthy: "

var linePattern = regexp.MustCompile(`(?s)^(\w+) \((\w*)\) at generation (\d+): (.*?)(?:` + unhealthyLine + `(.*))?$`)

// Report implements kinds.FrontEnd. The fields of k0s never show an operation
// before it has ended, since scripts take them for its success.
func (*FrontEnd) Report(object client.Object, outcome release.Outcome) bool {
	chart := object.(*v1beta1.Chart)
	status, before := &chart.Status, keptByEveryCRD(chart.Status)
	status.ObservedGeneration = chart.Generation
	if _, message, unhealthy := strings.Cut(status.Status, unhealthyLine); unhealthy && len(status.Conditions) == 0 {
		// An outcome that says nothing about health leaves the last report standing.
		conditions := kinds.ConditionWriter{Conditions: &status.Conditions, Generation: chart.Generation}
		conditions.Set(v1alpha1.ConditionHealthy, metav1.ConditionFalse, release.ReasonUnhealthy, message)
	}
	kinds.SetConditions(&status.Conditions, chart.Generation, outcome)
	summary := kinds.SummarizeConditions(status.Conditions, chart.Generation)
	status.Status = fmt.Sprintf(lineFormat, summary.State, outcome.Reason, chart.Generation, outcome.Message)
	if summary.Unhealthy != "" {
		status.Status += unhealthyLine + summary.Unhealthy
	}
	if outcome.Reason == release.ReasonOtherWriter {
		return status.Status != before.Status // k0s decides from the other fields whether to upgrade.
	}

	if ready := outcome.State == release.Ready; ready || outcome.State == release.Retrying || outcome.State == release.Stalled {
		hashed := cmp.Or(chart.Spec.ReleaseName, chart.Name) + chart.Spec.Values
		status.ValuesHash = fmt.Sprintf("%x", sha256.Sum256([]byte(hashed)))
		if status.Error = outcome.Message; ready {
			status.Error = ""
		}
		if head := outcome.Head; head != nil && head.Step == "" {
			status.Revision = int64(head.Revision)
			if ready {
				status.ReleaseName, status.Namespace = head.Release.Name, head.Release.Namespace
				status.Version, status.AppVersion = head.Chart.Version, head.Chart.AppVersion
			}
		}
	}
	// Were dropped conditions to count as a change, each write would cause another.
	if !reflect.DeepEqual(before, keptByEveryCRD(*status)) || reportedByK0s(before) {
		status.Updated = time.Now().UTC().String()
	}
	return status.Status != before.Status
}

func keptByEveryCRD(status v1beta1.ChartStatus) v1beta1.ChartStatus {
	status.ObservedGeneration, status.Conditions = 0, nil
	return status
}

// Summarize implements kinds.FrontEnd.
func (f *FrontEnd) Summarize(object client.Object) kinds.Summary {
	chart := object.(*v1beta1.Chart)
	status, named := chart.Status, releaseOf(chart)
	summary := kinds.SummarizeConditions(status.Conditions, chart.Generation)
	switch line := linePattern.FindStringSubmatch(status.Status); {
	case chart.Name == v1beta1.ProbeName:
		summary.Message = "Pawl is checking whether the Helm controller of k0s runs, and removes this Chart afterwards"
	case !f.Serves(chart):
		summary.Message = "only Charts in " + v1beta1.Namespace + " are served; move it there"
	case len(status.Conditions) == 0 && line != nil && line[3] == strconv.FormatInt(chart.Generation, 10):
		summary = kinds.Summary{State: kinds.State(line[1]), Reason: line[2], Message: line[4], Unhealthy: line[5]}
		summary.Drifted = line[2] == string(release.ReasonForeignRevision) || line[2] == string(release.ReasonRolledBack)
	}
	summary.ReleaseName, summary.TargetNamespace, summary.Revision = named.Name, named.Namespace, int32(status.Revision)
	if status.Version != "" {
		summary.Chart = v1alpha1.ChartStatus{Version: status.Version, AppVersion: status.AppVersion}
		if form := formOf(chart.Spec.ChartName); form == inRepository || form == inRegistry {
			summary.Chart.Name = tagOrDigest.ReplaceAllString(path.Base(chart.Spec.ChartName), "")
		}
	}
	return summary
}

var tagOrDigest = regexp.MustCompile(`[:@].*`)

// ServerOf implements kinds.Contested.
func (*FrontEnd) ServerOf(object client.Object) kinds.Server {
	switch chart := object.(*v1beta1.Chart); {
	case chart.Status.Status != "", chart.Annotations[v1beta1.ReleaseAnnotation] != "":
		return kinds.Pawl
	case cmp.Or(chart.Status.Updated, chart.Status.ReleaseName, chart.Status.Error) != "":
		return kinds.Distribution
	}
	return kinds.NoServer
}
