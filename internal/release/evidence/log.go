package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

const (
	logLines = 15
	logBytes = 64 << 10
)

// log returns nil for a pod that has printed nothing. It leaves the redacting to its caller.
func (s Source) log(ctx context.Context, pod *corev1.Pod) (*records.Log, error) {
	started := pod.Spec.NodeName != "" && len(pod.Spec.Containers) > 0
	if err := cmp.Or(s.learnSecretsOf(ctx, pod), s.NoLogs); err != nil || !started {
		return nil, err
	}
	troubled, _ := troubledContainer(pod)
	container := cmp.Or(troubled, pod.Spec.Containers[0].Name)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	options := corev1.PodLogOptions{Container: container, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	output, err := s.Reader.Log(ctx, manifest.NewKey(manifest.Pod, pod.Namespace, pod.Name), options)
	if err != nil {
		return nil, err
	}
	text := string(output)
	if len(text) >= logBytes {
		text = text[:strings.LastIndex(text, "\n")+1] // The rest may end with half of a secret.
	}
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return nil, nil
	}
	return &records.Log{Container: container, Lines: strings.Split(text, "\n")}, nil
}

// learnSecretsOf reads the Secrets that a pod is given, since it may print them. They need not be the release's.
func (s Source) learnSecretsOf(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range secretsOf(pod) {
		secret, err := s.Reader.Get(ctx, manifest.NewKey(manifest.Secret, pod.Namespace, name))
		if err != nil {
			return fmt.Errorf("it could show a Secret that cannot be read: %w", err)
		}
		if secret != nil {
			s.Secrets.AddObject(secret.Object)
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
