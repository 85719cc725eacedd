package releaseset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/native"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/records"
)

// origin is a branch, tag or version range, with the rights that it is read with.
type origin struct {
	key               records.Digest
	ref               source.Ref
	interval          time.Duration
	namespace, secret string
	account           cluster.Account
	namesAccount      bool
}

// originOf returns nil for a chart that does not float. account is that of a Release that names none.
func originOf(namespace string, spec v1alpha1.ReleaseSpec, account cluster.Account) *origin {
	ref := native.SourceRef(spec.Chart)
	if !ref.Floating() {
		return nil
	}
	if ref.Git != nil {
		// All folders of a repository move together.
		ref.Git = &v1alpha1.GitSource{URL: ref.Git.URL, Ref: ref.Git.Ref}
	}
	o := &origin{ref: ref, interval: native.Interval(spec.Chart), namespace: namespace, namesAccount: spec.ServiceAccountName != ""}
	if o.namesAccount {
		account = cluster.Account{Namespace: namespace, Name: spec.ServiceAccountName}
	}
	if spec.Chart.SecretRef != nil {
		o.secret, o.account = spec.Chart.SecretRef.Name, account
	}
	o.key = digestOf(ref.Git, ref.Repo, ref.Name, ref.Version, ref.URL, ref.Digest, ref.PlainHTTP, ref.InsecureSkipTLSVerify, ref.PassCredentials, o.secret, o.account)
	return o
}

// resolve returns a commit, version or digest that the source named after since. Its error holds nothing of the Secret.
func (o *origin) resolve(ctx context.Context, shared generator.Shared, since time.Time) (string, error) {
	entries, err := o.readSecret(ctx, shared)
	if err != nil {
		return "", err
	}
	trusted := !o.namesAccount && slices.Contains(shared.Trust.Namespaces, o.namespace)
	resolved, err := o.ask(ctx, shared.Fetcher, entries, egress.For(trusted), since)
	if err != nil {
		var secrets redact.Redactor
		for _, value := range entries {
			secrets.Add(string(value))
		}
		return "", errors.New(secrets.Error(err.Error()))
	}
	return resolved, nil
}

func (o *origin) ask(ctx context.Context, fetcher *source.Fetcher, entries map[string][]byte, policy egress.Policy, since time.Time) (_ string, err error) {
	var credentials source.Credentials
	if o.secret != "" {
		if credentials, err = source.CredentialsFromSecret(entries); err != nil {
			return "", err
		}
	}
	credentials = credentials.Within(policy)
	if o.ref.Git != nil {
		return fetcher.ResolveSince(ctx, o.ref, credentials, since)
	}
	archive, err := fetcher.Fetch(ctx, o.ref, credentials, time.Since(since))
	// A tag such as latest need not have a version's tag beside it.
	if hasTag := strings.Contains(path.Base(cmp.Or(o.ref.URL, o.ref.Name)), ":"); hasTag || archive.Version == "" {
		return archive.Digest, err
	}
	return archive.Version, err
}

// readSecret has the rights that the Release would have.
func (o *origin) readSecret(ctx context.Context, shared generator.Shared) (map[string][]byte, error) {
	if o.secret == "" {
		return nil, nil
	}
	client, err := shared.Cluster.As(o.account)
	if err != nil {
		return nil, err
	}
	secret, err := client.Core.Secrets(o.namespace).Get(ctx, o.secret, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the chart's Secret %s/%s does not exist; create it, or remove the reference", o.namespace, o.secret)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; grant that with a RoleBinding, or name another account in serviceAccountName", err)
	case err != nil:
		return nil, fmt.Errorf("read Secret %s/%s: %w", o.namespace, o.secret, err)
	}
	return secret.Data, nil
}
