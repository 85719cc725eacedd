package k3s

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// access is all that a HelmChart says about reaching its chart. A key that does not apply is nil.
type access struct {
	login, registryLogin, authorities *manifest.Key
	repoCA                            string
	connection                        *rest.Config
}

func (f FrontEnd) accessFor(chart *helmv1.HelmChart, ref source.Ref) access {
	key := func(kind schema.GroupKind, reference *helmv1.Reference) *manifest.Key {
		if reference == nil || reference.Name == "" {
			return nil
		}
		return new(manifest.NewKey(kind, chart.Namespace, reference.Name))
	}
	spec := chart.Spec
	found := access{repoCA: spec.RepoCA, connection: f.Connection}
	found.authorities = key(manifest.ConfigMap, spec.RepoCAConfigMap)
	if spec.Repo != "" {
		found.login = key(manifest.Secret, spec.AuthSecret)
	}
	if strings.HasPrefix(ref.Repo+ref.URL, "oci://") {
		found.registryLogin = key(manifest.Secret, spec.DockerRegistrySecret)
	}
	return found
}

func (a access) references() (keys []manifest.Key) {
	for _, key := range []*manifest.Key{a.login, a.registryLogin, a.authorities} {
		if key != nil {
			keys = append(keys, *key)
		}
	}
	return keys
}

// credentials implements release.Access.
func (a access) credentials(ctx context.Context, read release.References, _ *source.Ref) (map[string][]byte, error) {
	credentials := map[string][]byte{}
	// take copies the first group of entries that the Secret has in full.
	take := func(secret *manifest.Key, wanted string, groups ...[]string) error {
		if secret == nil {
			return nil
		}
		entries, err := read.Entries(ctx, *secret)
		if err != nil {
			return err
		}
		for _, names := range groups {
			if !slices.ContainsFunc(names, func(name string) bool { _, found := entries[name]; return !found }) {
				for _, name := range names {
					credentials[name] = entries[name]
				}
				return nil
			}
		}
		return fault.Permanent(source.ReasonInvalidCredentials, "%s has only the keys [%s]; give it %s",
			secret, strings.Join(slices.Sorted(maps.Keys(entries)), ", "), wanted)
	}
	err := take(a.login, "username and password, or tls.crt and tls.key",
		[]string{corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey}, []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey})
	if err != nil {
		return nil, err
	}
	if err := take(a.registryLogin, corev1.DockerConfigJsonKey, []string{corev1.DockerConfigJsonKey}); err != nil {
		return nil, err
	}
	credentials[corev1.ServiceAccountRootCAKey], err = a.roots(ctx, read)
	return credentials, err
}

// roots joins the cluster's CA with the chart's own.
// Each is checked alone, since one good certificate would hide the lack of another.
func (a access) roots(ctx context.Context, read release.References) ([]byte, error) {
	bundle, err := clusterCA(a.connection)
	if err != nil {
		return nil, err
	}
	add := func(origin string, files ...[]byte) error {
		text := bytes.ReplaceAll(bytes.Join(files, []byte("\n")), []byte("\ufeff"), nil)
		if !x509.NewCertPool().AppendCertsFromPEM(text) {
			return fault.Permanent(source.ReasonInvalidCredentials,
				"%s holds no certificate; store the authority's certificate there as PEM", origin)
		}
		bundle = slices.Concat(bundle, []byte("\n"), text)
		return nil
	}
	if strings.TrimSpace(a.repoCA) != "" {
		if err := add("spec.repoCA", []byte(a.repoCA)); err != nil {
			return nil, err
		}
	}
	if a.authorities == nil {
		return bundle, nil
	}
	entries, err := read.Entries(ctx, *a.authorities)
	if err != nil {
		return nil, err
	}
	var files [][]byte
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		files = append(files, entries[name])
	}
	err = add(a.authorities.String(), files...)
	return bundle, err
}

// clusterCA reads a file each time, because the CA may be rotated.
func clusterCA(connection *rest.Config) ([]byte, error) {
	switch {
	case connection == nil:
		return nil, nil
	case len(connection.CAData) > 0 || connection.CAFile == "":
		return connection.CAData, nil
	}
	bundle, err := os.ReadFile(connection.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA: %w", err)
	}
	return bundle, nil
}
