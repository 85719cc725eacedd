package engine

import (
	"context"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
)

// userRights is the state of a preview whose user need not have the rights that the release has.
type userRights struct {
	// reader is nil until the release has been observed, and if the rights in use are the release's own.
	reader *prepare.UserReader
	// refused holds the accounts that the user may not impersonate.
	refused map[cluster.Account]bool
}

// hasUsersCredentials reports whether a preview reaches the release's cluster as its user, and not as the controller would.
func (p *pass) hasUsersCredentials() bool {
	if p.userRights == nil || p.Intent.Remote == nil {
		return p.userRights != nil
	}
	_, supplied := p.Intent.Supplied[manifest.NewKey(manifest.Secret, p.Intent.Owner.Namespace, p.Intent.Remote.Secret)]
	return supplied
}

// orOwn returns an account, or the zero one for a user who may not impersonate it.
// The API server refuses any request of such a user, so the cheapest one tells.
func (p *pass) orOwn(ctx context.Context, in *cluster.Cluster, account cluster.Account) cluster.Account {
	if p.userRights == nil || account == (cluster.Account{}) || (in != p.engine.Hub.Cluster && !p.hasUsersCredentials()) {
		return account
	}
	if p.userRights.refused[account] && in == p.engine.Hub.Cluster && p.Intent.Remote == nil {
		return cluster.Account{}
	}
	client, err := in.As(account)
	if err != nil || !cluster.RefusesImpersonation(client.Core.RESTClient().Get().AbsPath("/version").Do(ctx).Error()) {
		return account
	}
	p.userRights.refused[account] = true
	return cluster.Account{}
}

// makeUpForRights has the records stand in for what the user may not read or try.
// A refusal of the release's own account or kubeconfig stands.
func (p *preview) makeUpForRights(ctx context.Context) (err error) {
	if p.hasUsersCredentials() && p.client.Account == (cluster.Account{}) {
		if p.userRights.reader, err = prepare.NewUserReader(ctx, p.View); err == nil {
			p.Cluster = p.userRights.reader
		}
	}
	return err
}

func (r *userRights) explain(shown *prepare.Preview) {
	if r == nil {
		return
	}
	if shown.MissingRights.Impersonate = len(r.refused) > 0; r.reader != nil {
		r.reader.Explain(shown)
	}
}

// needingRecords words the refusal of the one right that no user can do without. Any other result stays as it is.
func (p *preview) needingRecords(ctx context.Context, result release.Result) release.Result {
	if !cluster.IsUnauthorized(result.Err) || !p.hasUsersCredentials() || p.client == nil || p.client.Account != (cluster.Account{}) {
		return result
	}
	history, err := p.List(ctx)
	if err == nil && len(history) > 0 {
		_, err = p.Load(ctx, history.Head())
	}
	if !cluster.IsUnauthorized(err) {
		return result
	}
	return release.ResultOf(fault.Permanent(release.ReasonForbidden,
		"this account may not read Helm's records in namespace %s, which a plan starts from (%s); grant it get and list on "+
			"those, or compare with a Git revision and no cluster: pawl diff -f PATH --base REF", p.Intent.Location().Namespace, err))
}
