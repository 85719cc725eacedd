package k0s

import (
	"cmp"
	"context"
	"os"
	"strings"

	"k8s.io/utils/ptr"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
)

// form is a way of writing chartName.
type form int

const (
	unknownForm form = iota
	inRepository
	inRegistry
	atAddress
	onDisk
)

func formOf(chartName string) form {
	repository, chart, _ := strings.Cut(chartName, "/")
	switch {
	case strings.HasPrefix(chartName, "/"), strings.HasPrefix(chartName, "."):
		return onDisk
	case repository == "oci:":
		return inRegistry
	case repository == "https:", repository == "http:":
		return atAddress
	case chart != "" && !strings.HasSuffix(repository, ":"):
		return inRepository
	}
	return unknownForm
}

func secretOf(repository *v1beta1.Repository) (key manifest.Key, named bool) {
	if repository == nil || repository.ConfigFrom == nil || repository.ConfigFrom.SecretRef == nil {
		return key, false
	}
	ref := repository.ConfigFrom.SecretRef
	return manifest.NewKey(manifest.Secret, cmp.Or(ref.Namespace, v1beta1.Namespace), ref.Name), true
}

// access finds a Chart's source and credentials.
type access struct {
	spec       v1beta1.ChartSpec
	configured *Repositories
}

// complete is a release.Access.
func (a access) complete(ctx context.Context, read release.References, ref *source.Ref) (_ map[string][]byte, err error) {
	name, form := a.spec.ChartName, formOf(a.spec.ChartName)
	switch form {
	case unknownForm:
		return nil, fault.Permanent(kinds.ReasonSpecInvalid, "spec.chartName names no repository; "+
			"write REPOSITORY/CHART, an oci:// or https:// address, or a path that begins with / or a dot")
	case onDisk:
		ref.Content, err = disk{read.Trusted()}.chart(name)
		return nil, err
	}
	repository, secret, err := a.repository(ctx, read)
	if err != nil {
		return nil, err
	}
	if form == inRepository {
		alias, chart, _ := strings.Cut(name, "/")
		if repository.URL == "" {
			return nil, a.noRepository(alias)
		}
		*ref = source.Ref{Repo: repository.URL, Name: chart, Version: a.spec.Version}
	} else {
		*ref = source.Ref{URL: name, Version: a.spec.Version}
		if repository.URL != "" && !sameHost(repository.URL, name) {
			return nil, nil // The settings are another host's.
		}
	}
	ref.InsecureSkipTLSVerify = ptr.Deref(repository.Insecure, false)
	return credentialsOf(repository, secret, disk{read.Trusted()})
}

func (a access) noRepository(alias string) error {
	if a.spec.Repository != nil {
		return fault.Permanent(kinds.ReasonSpecInvalid, "spec.repository has no url; set it there or in the Secret of configFrom")
	}
	return fault.Permanent(release.ReasonReferenceMissing,
		"no repository is named %q; set spec.repository.url, "+
			"or list it in spec.extensions.helm.repositories of the ClusterConfig or the --k0s-config file", alias)
}

// repository returns the settings in force, and the Secret that has overridden some of them.
func (a access) repository(ctx context.Context, read release.References) (v1beta1.Repository, map[string][]byte, error) {
	if a.spec.Repository == nil {
		list, err := a.configured.get(ctx)
		return ptr.Deref(list.For(a.spec.ChartName), v1beta1.Repository{}), nil, err
	}
	repository := *a.spec.Repository
	key, named := secretOf(&repository)
	if !named {
		return repository, nil, nil
	}
	secret, err := read.Entries(ctx, key)
	line := func(key string) string { return strings.TrimSpace(string(secret[key])) }
	repository.URL = cmp.Or(line("url"), repository.URL)
	repository.Username = cmp.Or(string(secret["username"]), repository.Username)
	repository.Password = cmp.Or(string(secret["password"]), repository.Password)
	if insecure := secret["insecure"]; len(insecure) > 0 {
		repository.Insecure = new(string(insecure) == "true")
	}
	return repository, secret, err
}

func credentialsOf(repository v1beta1.Repository, secret map[string][]byte, files disk) (_ map[string][]byte, err error) {
	credentials := map[string][]byte{}
	if repository.Username != "" || repository.Password != "" {
		credentials["username"], credentials["password"] = []byte(repository.Username), []byte(repository.Password)
	}
	for _, pem := range []struct{ key, field, path string }{
		{"ca.crt", "caFile", repository.CAFile},
		{"tls.crt", "certFile", repository.CertFile},
		{"tls.key", "keyFile", repository.KeyFile},
	} {
		if len(secret[pem.key]) > 0 {
			credentials[pem.key] = secret[pem.key]
		} else if pem.path != "" {
			if credentials[pem.key], err = files.file("the repository's "+pem.field, pem.path); err != nil {
				return nil, err
			}
		}
	}
	return credentials, nil
}

const maxFileBytes = 32 << 20

// disk reads Pawl's own files for a Chart.
type disk struct{ trusted bool }

func (d disk) stat(field, path string) (os.FileInfo, error) {
	if !d.trusted {
		return nil, fault.Permanent(release.ReasonForbidden, "%s names a file of Pawl's, which %w; "+
			"add kube-system to --trusted-namespaces, or use a repository and a Secret", field, release.ErrLocalAccess)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(field, err)
	}
	return info, nil
}

// unreadable is transient because no watch reports that a file has arrived.
func unreadable(field string, err error) error {
	return fault.Transient(release.ReasonReferenceMissing,
		"%s: %w; the path is read where Pawl runs, so mount it into the pod or run Pawl on that host", field, err)
}

func (d disk) file(field, path string) ([]byte, error) {
	info, err := d.stat(field, path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxFileBytes {
		return nil, fault.Permanent(kinds.ReasonSpecInvalid, "%s: %s is empty, over %d MiB or not a regular file; name another",
			field, path, maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(field, err)
	}
	return data, nil
}

// chart returns an archive as it is, and packs a folder.
func (d disk) chart(path string) ([]byte, error) {
	const field = "spec.chartName"
	info, err := d.stat(field, path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return d.file(field, path)
	}
	archive, err := kinds.PackChart(path)
	if err != nil {
		return nil, fault.Permanent(kinds.ReasonSpecInvalid, "%s: %w", field, err)
	}
	return archive, nil
}
