package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Access completes a chart's reference from whatever else its declaration points
// to, and returns credentials under the keys that source.CredentialsFromSecret reads.
// Its error matters only once the chart must be fetched.
type Access func(ctx context.Context, read References, chart *source.Ref) (credentials map[string][]byte, err error)

// ErrLocalAccess marks a declaration that names a file of Pawl's, and may not.
var ErrLocalAccess = errors.New("only a trusted namespace may do")

// References follows a declaration's references with the declaration's rights.
type References struct{ pass *pass }

// Trusted reports whether the declaration may name Pawl's files.
func (r References) Trusted() bool { return r.pass.intent.mayUseMachine() }

// Entries returns the data of a Secret or ConfigMap, which must exist.
func (r References) Entries(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	entries, err := r.read(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, fault.Permanent(ReasonReferenceMissing, "the chart's %s does not exist; create it, or remove the reference", key)
	}
	return entries, err
}

func (r References) read(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	if own := r.pass.intent.Owner.Namespace; key.Namespace != own && !r.pass.intent.Trusted {
		return nil, fault.Permanent(ReasonForbidden, "%s is outside namespace %s, which only a trusted namespace may refer to; copy it there", key, own)
	}
	if entries, supplied := r.pass.intent.Supplied[key]; supplied {
		return entries, nil
	}
	entries, _, err := readEntries(ctx, r.pass.beside, key)
	return entries, err
}

// readInTarget reads values with the rights that the release has where it runs, which its templates have too.
func (p *pass) readInTarget(ctx context.Context, key manifest.Key) (map[string][]byte, error) {
	entries, version, err := readEntries(ctx, p.client, key)
	if p.intent.Remote != nil && (err == nil || apierrors.IsNotFound(err)) {
		read := &manifest.Object{}
		read.SetGroupVersionKind(key.GroupKind().WithVersion("v1"))
		read.SetNamespace(key.Namespace)
		read.SetName(key.Name)
		read.SetResourceVersion(version)
		// If the watch does not have it yet, its arrival wakes the release, unless the kubeconfig may not watch.
		if !p.Watcher.Notify(ctx, p.memory.waiter, read, "") && err == nil {
			p.recheck = soonest(p.recheck, watchFallback)
		}
	}
	return entries, err
}

func readEntries(ctx context.Context, client *cluster.Client, key manifest.Key) (entries map[string][]byte, version string, err error) {
	if key.GroupKind() == manifest.Secret {
		secret, err := client.Core.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return nil, "", fmt.Errorf("read %s: %w", key, err)
		}
		return secret.Data, secret.ResourceVersion, nil
	}
	configMap, err := client.Core.ConfigMaps(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, "", fmt.Errorf("read %s: %w", key, err)
	}
	entries = map[string][]byte{}
	maps.Copy(entries, configMap.BinaryData)
	for name, text := range configMap.Data {
		entries[name] = []byte(text)
	}
	return entries, configMap.ResourceVersion, nil
}
