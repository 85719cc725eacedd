package execute

import (
	"context"
	"slices"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	hookLogLines   = 200
	hookLogBytes   = 64 << 10
	hookLogTimeout = 10 * time.Second
)

// copyLogs writes the end of a hook's output to Pawl's log, if the hook asks
// for that, before a delete policy removes it. As in Helm, a failure here is no failure of the hook.
func (o *operation) copyLogs(ctx context.Context, run records.Run) {
	policy := releasev1.HookOutputOnFailed
	if run.State == records.RunSucceeded {
		policy = releasev1.HookOutputOnSucceeded
	}
	if hook, isHook := o.hookOf(run); !isHook || !slices.Contains(hook.OutputLogPolicies, policy) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, hookLogTimeout)
	defer cancel()
	selected := metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(run.UID)}
	if run.Object.GroupKind() == manifest.Pod {
		selected = metav1.ListOptions{FieldSelector: "metadata.name=" + run.Object.Name}
	}
	log := o.Log.With("hook", o.Printable(o.nameOf(run)))
	client := o.Client.Core.Pods(run.Object.Namespace)
	pods, err := client.List(ctx, selected)
	if err != nil {
		log.Warn("Cannot read a hook's output", "error", o.Printable(err.Error()))
		return
	}
	for _, pod := range pods.Items {
		for _, container := range pod.Spec.Containers {
			options := &corev1.PodLogOptions{Container: container.Name}
			options.TailLines, options.LimitBytes = new(int64(hookLogLines)), new(int64(hookLogBytes))
			output, err := client.GetLogs(pod.Name, options).DoRaw(ctx)
			if err != nil {
				log.Warn("Cannot read a hook's output", "error", o.Printable(err.Error()))
				continue
			}
			log.Info("Hook output", "container", container.Name, "output", o.Secrets.Text(string(output)))
		}
	}
}
