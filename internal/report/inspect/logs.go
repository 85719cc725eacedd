package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	logLines = 15
	logBytes = 64 << 10
	// logPatience is for a node that does not answer.
	logPatience = 5 * time.Second
)

// Log is the end of a container's output.
type Log struct {
	Container string   `json:"container"`
	Lines     []string `json:"lines"`
}

// readLog returns nil for a pod that has printed nothing.
func (r *Release) readLog(ctx context.Context, pod *corev1.Pod) (*Log, error) {
	if pod.Spec.NodeName == "" || len(pod.Spec.Containers) == 0 {
		return nil, nil
	}
	troubled, _ := troubledContainer(pod)
	container := cmp.Or(troubled, pod.Spec.Containers[0].Name)
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	options := &corev1.PodLogOptions{Container: container, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	result := r.target.Core.Pods(pod.Namespace).GetLogs(pod.Name, options).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	output, _ := result.Raw()
	text := string(output)
	if len(text) >= logBytes {
		text = text[:strings.LastIndex(text, "\n")+1] // The rest may end with half of a secret.
	}
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return nil, nil
	}
	return &Log{Container: container, Lines: strings.Split(strings.ReplaceAll(r.secrets.Text(text), "\r\n", "\n"), "\n")}, nil
}

// learnSecretsOf reads the Secrets that a pod is given, since it may print them. They need not be the release's.
func (r *Release) learnSecretsOf(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range secretsOf(pod) {
		secret, err := r.target.Get(ctx, manifest.NewKey(manifest.Secret, pod.Namespace, name))
		if err != nil {
			return fmt.Errorf("it could show a Secret that cannot be read: %w", err)
		}
		if secret != nil {
			r.secrets.AddObject(secret.Object)
		}
	}
	return nil
}

func secretsOf(pod *corev1.Pod) (names []string) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// unknownValues returns an error if a revision that Pawl did not make may hold values from a Secret that cannot be read.
// Pawl's own records list such values.
func (r *Release) unknownValues() error {
	byOthers := slices.ContainsFunc(r.History.Live(), func(entry records.Entry) bool {
		if entry.Operation == nil || entry.Operation.Verb == records.Adopt {
			return true
		}
		// A rollback or an uninstall has the list of the revision that it took up, and Helm makes none.
		loaded := r.records[entry.Revision]
		return !renderedByPawl(entry) && (loaded == nil || (loaded.Trace == nil && len(loaded.Secrets) == 0))
	})
	if byOthers && r.undeclared != nil {
		return fmt.Errorf("it could show values that cannot be read: %w", r.undeclared)
	}
	return nil
}
