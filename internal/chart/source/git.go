package source

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

const (
	headName     = "HEAD"
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// How many conversations with Git servers run at once.
const (
	maxListings, maxListingsPerServer = 128, 8
	maxFetches, maxFetchesPerServer   = 32, 4
)

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// ResolveSince returns the commit that ref.Git names. The server's answer was asked for after since, and so knows
// of every push before then. All who share it cost one request. Errors and ctx are as for Fetch.
func (f *Fetcher) ResolveSince(ctx context.Context, ref Ref, creds Credentials, since time.Time) (string, error) {
	r, err := f.gitRemote(ref, creds)
	if err != nil {
		return "", err
	}
	if commit := ref.Git.Ref.Commit; commit != "" {
		return commit, nil
	}
	list := bounded(r.transfer(f.listings), r.list)
	found, err := load(ctx, f.gitCache, r.key("refs"), since, list)
	for err == nil && found.value.asked.Before(since) {
		// That request was under way already. Any that follows it is late enough.
		found, err = load(ctx, f.gitCache, r.key("refs"), found.checked, list)
	}
	if err != nil {
		return "", err
	}
	return found.value.commitOf(RefName(ref.Git.Ref), r.subject)
}

// Checkout returns all files of a commit of the repository that ref.Git names, whatever
// its ref, root and path. All who ask for one commit with the same credentials share one fetch.
func (f *Fetcher) Checkout(ctx context.Context, ref Ref, creds Credentials, commit string) (*Tree, error) {
	r, err := f.gitRemote(ref, creds)
	if err != nil {
		return nil, err
	}
	if err := checkCommit(commit); err != nil {
		return nil, err
	}
	since := anyAge
	if earlier, known := f.gitCache.get(r.key(commit)).value.(checkout); known && earlier.refusal != nil {
		since = f.gitCache.now().Add(-refusalLifetime)
	}
	fetch := func(ctx context.Context, _ checkout) (checkout, error) {
		defer r.client.close()
		tree, err := r.checkout(ctx, commit)
		if fault.ReasonOf(err) == ReasonSourceTooLarge {
			return checkout{refusal: err}, nil
		}
		if err == nil {
			tree.key = r.key(commit)
			budget.Keep(f.options.Budget, tree.root, tree.bytes)
		}
		return checkout{tree: tree}, err
	}
	found, err := load(ctx, f.gitCache, r.key(commit), since, bounded(r.transfer(f.fetches), fetch))
	return found.value.tree, cmp.Or(err, found.value.refusal)
}

// refusalLifetime is not for ever, since a new tag can spare a commit the fetch of its history.
const refusalLifetime = 10 * time.Minute

// checkout keeps a refusal for size too, because finding out again would cost the whole limit.
type checkout struct {
	tree    *Tree
	refusal error
}

func (c checkout) size() int64 {
	if c.tree == nil {
		return 0
	}
	return c.tree.bytes
}

func checkCommit(commit string) error {
	if !commitHash.MatchString(commit) {
		return invalidReference("commit %q is not a full hash; write the 40 digits that git rev-parse prints", commit)
	}
	return nil
}

// gitRemote is a repository, as one set of credentials reaches it.
type gitRemote struct {
	*Fetcher
	client  *client
	url     *url.URL
	subject string
}

func (f *Fetcher) gitRemote(ref Ref, creds Credentials) (*gitRemote, error) {
	if ref.Git == nil || ref.Repo != "" || ref.URL != "" || len(ref.Content) > 0 {
		return nil, invalidReference("a chart needs exactly one of repo, url, content and git; choose one")
	}
	if ref.Digest != "" {
		return nil, invalidReference("digest is for archives; remove it, and pin a chart in Git with git.ref.commit")
	}
	if commit := ref.Git.Ref.Commit; commit != "" {
		if err := checkCommit(commit); err != nil {
			return nil, err
		}
	}
	u, err := parseGitURL(ref.Git.URL)
	if err != nil {
		return nil, err
	}
	r := &gitRemote{Fetcher: f, client: f.newClient(ref, u, creds), url: u, subject: display(u)}
	if u.Scheme != schemeSSH {
		u.User = nil // The client holds it now.
	}
	return r, nil
}

func (r *gitRemote) key(what string) string {
	// String does not tell a relative SSH path from an absolute one.
	return strings.Join([]string{r.client.identity, what, r.url.String(), r.url.Path}, " ")
}

func (r *gitRemote) transfer(within *slots) transfer {
	return transfer{Fetcher: r.Fetcher, client: r.client, slots: within, host: r.url.Host, source: r.key(""), subject: r.subject}
}

// uploadPack is one conversation with a server's git-upload-pack.
type uploadPack interface {
	// advertisement is read first.
	advertisement() io.Reader
	// request may be called once.
	request(ctx context.Context, body []byte) (io.Reader, error)
	// explain turns an error of the conversation into a fault.
	explain(err error) error
	close()
}

// open begins a conversation, which the caller must close, and reads what the server offers.
func (r *gitRemote) open(ctx context.Context) (uploadPack, *packp.AdvRefs, error) {
	connect := r.openHTTP
	if r.url.Scheme == schemeSSH {
		connect = r.openSSH
	}
	server, err := connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	advertised, err := r.readAdvertisement(server)
	if err != nil {
		server.close()
		return nil, nil, err
	}
	return server, advertised, nil
}

// refList maps HEAD, branches and tags to their commits.
type refList struct {
	commits map[string]string
	asked   time.Time
}

func (l *refList) size() (bytes int64) {
	for name, commit := range l.commits {
		bytes += int64(len(name)+len(commit)) + 64
	}
	return bytes
}

func (r *gitRemote) list(ctx context.Context, _ *refList) (*refList, error) {
	defer r.client.close()
	list := &refList{commits: map[string]string{}, asked: r.gitCache.now()}
	server, advertised, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	defer server.close()
	if advertised.Head != nil {
		list.commits[headName] = advertised.Head.String()
	}
	maps.Copy(advertised.References, advertised.Peeled)
	for name, hash := range advertised.References {
		if isBranchOrTag(name) {
			list.commits[name] = hash.String()
		}
	}
	return list, nil
}

func isBranchOrTag(name string) bool {
	return strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix)
}

func (l *refList) commitOf(name, subject string) (string, error) {
	if commit, found := l.commits[name]; found {
		return commit, nil
	}
	prefix, missing := branchPrefix, "default branch"
	if tag, isTag := strings.CutPrefix(name, tagPrefix); isTag {
		prefix, missing = tagPrefix, "tag "+tag
	} else if name != headName {
		missing = "branch " + strings.TrimPrefix(name, branchPrefix)
	}
	var others []string
	for _, other := range slices.Sorted(maps.Keys(l.commits)) {
		if short, same := strings.CutPrefix(other, prefix); same && len(others) < suggestions {
			others = append(others, short)
		}
	}
	return "", fault.Transient(ReasonChartNotFound,
		"%s has no %s; push it, or %s (such as: [%s])", subject, missing, remedy.SetGitRef, strings.Join(others, ", "))
}
