package evidence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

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
	if s.NoLogs != nil || !started {
		return nil, s.NoLogs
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
func (s Source) learnSecretsOf(ctx context.Context, pod *corev1.Pod) (unknown error) {
	required := secretsOf(pod)
	for _, name := range slices.Sorted(maps.Keys(required)) {
		switch secret, err := s.Reader.Get(ctx, manifest.NewKey(manifest.Secret, pod.Namespace, name)); {
		case err != nil:
			unknown = fmt.Errorf("it could show a Secret that cannot be read: %w", err)
		case secret != nil:
			s.Secrets.AddObject(secret.Object)
		case required[name]:
			unknown = fmt.Errorf("it could show Secret %s, which does not exist now", name)
		}
	}
	return unknown
}

// secretsOf says of each Secret that a pod names whether it cannot start without it.
func secretsOf(pod *corev1.Pod) map[string]bool {
	required := map[string]bool{}
	add := func(name string, optional *bool) { required[name] = required[name] || !ptr.Deref(optional, false) }
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				add(from.SecretRef.Name, from.SecretRef.Optional)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				add(from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			add(volume.Secret.SecretName, volume.Secret.Optional)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				add(source.Secret.Name, source.Secret.Optional)
			}
		}
	}
	return required
}
