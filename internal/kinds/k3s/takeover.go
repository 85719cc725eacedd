package k3s

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release/records"
)

// How the built-in controller names and marks what it makes for a chart.
const (
	installJobPrefix = "helm-install-"
	valuesCopyPrefix = "chart-values-"
	chartLabel       = "helmcharts.helm.cattle.io/chart"
	markPrefix       = "objectset.rio.cattle.io/"
	// jobNameLabel is on a Job's pods in every version of Kubernetes, and outlasts the Job.
	jobNameLabel = "job-name"
)

const eventFieldsIgnored = "FieldsIgnored"

// Clear implements kinds.Successor.
func (f FrontEnd) Clear(ctx context.Context, _ client.Reader, live client.Client, object client.Object) (string, error) {
	chart := object.(*helmv1.HelmChart).DeepCopy()
	builtIn, err := f.Detector.detect(ctx, chart)
	if err != nil {
		return "", err
	}
	if err := updateMarks(ctx, live, chart, builtIn); err != nil || builtIn.running != "" {
		return "", err
	}
	if waitingFor, err := takeOver(ctx, live, chart); waitingFor != "" || err != nil {
		return waitingFor, err
	}
	return "", f.withdrawReady(ctx, live, chart)
}

// updateMarks gives a chart back to a built-in controller that has returned. That one can then finish
// a deletion, and what it deploys is adopted if Pawl takes over again.
func updateMarks(ctx context.Context, live client.Client, chart *helmv1.HelmChart, builtIn evidence) error {
	before := chart.DeepCopy()
	if builtIn.running != "" && builtIn.certain && slices.Contains(chart.Finalizers, helmv1.BuiltInFinalizer) {
		controllerutil.RemoveFinalizer(chart, v1alpha1.Finalizer)
	}
	if matchPinToFinalizer(chart); equality.Semantic.DeepEqual(before, chart) {
		return nil
	}
	return client.IgnoreNotFound(live.Patch(ctx, chart, kinds.LockedMergeFrom(before)))
}

// takeOver also runs once for a new chart, since a delete Job can outlive an earlier one of that name.
func takeOver(ctx context.Context, live client.Client, chart *helmv1.HelmChart) (waitingFor string, err error) {
	if len(chart.Name) > maxReleaseName {
		return "", nil // It can never have had a Job.
	}
	reported, due := meta.FindStatusCondition(conditionsOf(chart), helmv1.ConditionJobCreated), jobCondition(chart)
	handedOver := reported != nil && showsHandOver(*reported)
	if !handedOver {
		if waitingFor, err := (leftovers{live, chart}).clear(ctx); waitingFor != "" || err != nil {
			return waitingFor, err
		}
	}
	if len(jobFields(chart.Spec)) > 0 && (!handedOver || reported.Message != due.Message) {
		announceIgnoredFields(ctx, live, chart, due.Message)
	}
	return "", nil
}

// announceIgnoredFields names its event after the content, so that a repeat adds nothing. Losing it holds up no release.
func announceIgnoredFields(ctx context.Context, live client.Client, chart *helmv1.HelmChart, message string) {
	name := chart.Name + "." + string(records.DigestOf(string(chart.UID), eventFieldsIgnored, message)[:16])
	err := live.Create(ctx, kinds.NewEvent(name, chartKind, chart, corev1.EventTypeNormal, eventFieldsIgnored, message))
	if client.IgnoreAlreadyExists(err) != nil && !cluster.IsNamespaceTerminating(err) {
		log.FromContext(ctx).Error(err, "Cannot record an event")
	}
}

// leftovers are what the built-in controller made for one chart.
type leftovers struct {
	live  client.Client
	chart *helmv1.HelmChart
}

// clear removes the account last, because a Job that lost it would stop in the middle of an operation.
func (l leftovers) clear(ctx context.Context) (waitingFor string, err error) {
	namespace, name := l.chart.Namespace, l.chart.Name
	for _, job := range []string{installJobPrefix + name, "helm-delete-" + name} {
		if waitingFor, err := l.endJob(ctx, job); waitingFor != "" || err != nil {
			return waitingFor, err
		}
	}
	for _, object := range []*metav1.PartialObjectMetadata{
		kinds.Stub(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), "", "helm-"+namespace+"-"+name),
		kinds.Stub(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), namespace, "helm-"+name),
		kinds.Stub(corev1.SchemeGroupVersion.WithKind("Secret"), namespace, valuesCopyPrefix+name),
		kinds.Stub(corev1.SchemeGroupVersion.WithKind("ConfigMap"), namespace, "chart-content-"+name),
	} {
		if err := l.read(ctx, object); err != nil {
			return "", err
		}
		if isMarked(object, l.chart) {
			if err := l.remove(ctx, object); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

// endJob looks at pods even if their Job is gone: they ignore the signal to stop.
func (l leftovers) endJob(ctx context.Context, name string) (waitingFor string, err error) {
	job := kinds.Stub(jobKind, l.chart.Namespace, name)
	if err := l.read(ctx, job); err != nil || (job.UID != "" && !isMarked(job, l.chart)) {
		return "", err
	}
	pods, err := l.unfinishedPods(ctx, name)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(pods, hasRunningContainer) {
		return fmt.Sprintf("Job %s of the built-in controller, which is still running", name), nil
	}
	if job.UID != "" {
		if err := l.remove(ctx, job); err != nil {
			return "", err
		}
		// It may have started another pod meanwhile.
		if pods, err = l.unfinishedPods(ctx, name); err != nil {
			return "", err
		}
	}
	if len(pods) > 0 {
		return fmt.Sprintf("pod %s of the built-in controller to go; delete it if it stays", pods[0].Name), nil
	}
	return "", nil
}

func (l leftovers) unfinishedPods(ctx context.Context, job string) ([]corev1.Pod, error) {
	if len(validation.IsValidLabelValue(job)) > 0 {
		return nil, nil // Kubernetes allows no Job of that name.
	}
	pods := &corev1.PodList{}
	ofJob := client.MatchingLabels{chartLabel: l.chart.Name, jobNameLabel: job}
	if err := l.live.List(ctx, pods, client.InNamespace(l.chart.Namespace), ofJob); err != nil {
		return nil, fmt.Errorf("look for pods of Job %s: %w", job, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	}), nil
}

func hasRunningContainer(pod corev1.Pod) bool {
	runs := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	return slices.ContainsFunc(pod.Status.ContainerStatuses, runs)
}

// isMarked tells the chart's objects from others of the same name: someone's own,
// or the binding of chart b-c in namespace a when this is c in a-b.
func isMarked(object *metav1.PartialObjectMetadata, chart *helmv1.HelmChart) bool {
	mark := func(name string) string { return object.Annotations[markPrefix+name] }
	return strings.HasSuffix(mark("id"), "-chart-registration") && mark("owner-gvk") == chartKind.String() &&
		mark("owner-namespace") == chart.Namespace && mark("owner-name") == chart.Name
}

// read leaves the stub of a missing object as it is.
func (l leftovers) read(ctx context.Context, object *metav1.PartialObjectMetadata) error {
	if err := l.live.Get(ctx, client.ObjectKeyFromObject(object), object); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("look for the built-in controller's %s %s: %w", object.Kind, object.Name, err)
	}
	return nil
}

func (l leftovers) remove(ctx context.Context, object *metav1.PartialObjectMetadata) error {
	background := client.PropagationPolicy(metav1.DeletePropagationBackground)
	err := l.live.Delete(ctx, object, client.Preconditions{UID: &object.UID}, background)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the built-in controller's %s %s: %w", object.Kind, object.Name, err)
	}
	return nil
}
