package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
)

// payload holds what the hosts say about a push. Each fills in its own part.
type payload struct {
	// GitHub, Gitea and GitLab
	Ref, After string
	Repository repository
	Project    repository
	// Bitbucket Data Center
	Changes []struct{ RefID, ToHash string }
	// Bitbucket Cloud
	Push struct {
		Changes []struct {
			New struct {
				Type, Name string
				Target     struct{ Hash string }
			}
		}
	}
}

type repository struct {
	CloneURL      string `json:"clone_url"`
	SSHURL        string `json:"ssh_url"`
	GitHTTPURL    string `json:"git_http_url"`
	GitSSHURL     string `json:"git_ssh_url"`
	DefaultBranch string `json:"default_branch"`
	Links         struct {
		HTML  struct{ Href string }
		Clone []struct{ Href string }
	}
}

// push is a host's claim that references have moved. It is only ever a reason to ask the repository.
type push struct {
	repositories []string
	// commits maps the full name of each reference to its new commit.
	commits map[string]string
	// defaultBranch is empty if the host does not say.
	defaultBranch string
}

// parsePush returns the zero push, which concerns nobody, for a body that it cannot read.
func parsePush(header http.Header, body []byte) push {
	// GitHub's default is a form. curl calls JSON a form too.
	if strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		if form, _ := url.ParseQuery(string(body)); form.Has("payload") {
			body = []byte(form.Get("payload"))
		}
	}
	var sent payload
	if json.Unmarshal(body, &sent) != nil {
		return push{}
	}
	p := push{commits: map[string]string{}, defaultBranch: cmp.Or(sent.Repository.DefaultBranch, sent.Project.DefaultBranch)}
	for _, r := range []repository{sent.Repository, sent.Project} {
		addresses := []string{r.CloneURL, r.SSHURL, r.GitHTTPURL, r.GitSSHURL, r.Links.HTML.Href}
		for _, link := range r.Links.Clone {
			addresses = append(addresses, link.Href)
		}
		for _, address := range addresses {
			if id := source.RepositoryID(address); id != "" {
				p.repositories = append(p.repositories, id)
			}
		}
	}
	p.commits[sent.Ref] = sent.After
	for _, change := range sent.Changes {
		p.commits[change.RefID] = change.ToHash
	}
	for _, change := range sent.Push.Changes {
		switch moved := change.New; moved.Type {
		case "branch":
			p.commits[source.RefName(v1alpha1.GitRef{Branch: moved.Name})] = moved.Target.Hash
		case "tag":
			p.commits[source.RefName(v1alpha1.GitRef{Tag: moved.Name})] = moved.Target.Hash
		}
	}
	return p
}

func (p push) isOf(address string) bool {
	return slices.Contains(p.repositories, source.RepositoryID(address))
}

// moves reports whether the push may have moved ref, and to which commit if that is known.
func (p push) moves(ref v1alpha1.GitRef) (commit string, moved bool) {
	if ref.Commit != "" {
		return "", false
	}
	if ref.Branch == "" && ref.Tag == "" {
		if ref.Branch = p.defaultBranch; ref.Branch == "" {
			for name := range p.commits {
				moved = moved || strings.HasPrefix(name, "refs/heads/")
			}
			return "", moved
		}
	}
	commit, moved = p.commits[source.RefName(ref)]
	return commit, moved
}

// proof is what a caller offers to show that it knows a secret.
type proof struct {
	// signature is an HMAC-SHA256 of the body. token is the secret itself, as GitLab sends it.
	signature []byte
	token     string
}

func proofIn(header http.Header) (proof, bool) {
	for _, name := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Gogs-Signature", "X-Hub-Signature"} {
		signature, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256="))
		if err == nil && len(signature) == sha256.Size {
			return proof{signature: signature}, true
		}
	}
	token := header.Get("X-Gitlab-Token")
	return proof{token: token}, token != ""
}

func (p proof) holds(secret, body []byte) bool {
	if len(secret) == 0 {
		return false
	}
	if p.signature == nil {
		// Hashes have one length, so the comparison does not give away the secret's.
		offered, wanted := sha256.Sum256([]byte(p.token)), sha256.Sum256(secret)
		return hmac.Equal(offered[:], wanted[:])
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(body)
	return hmac.Equal(p.signature, mac.Sum(nil))
}
