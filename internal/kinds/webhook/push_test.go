package webhook

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
)

func TestEachHostsPush(t *testing.T) {
	const gitHub = `{"ref": "refs/heads/main", "after": "c1",
    "repository": {"clone_url": "https://git.example/Team/app.git", "default_branch": "main"}}`
	refs := []v1alpha1.GitRef{{Branch: "main"}, {}, {Tag: "main"}, {Branch: "dev"}, {Branch: "main", Commit: "c0"}}
	for body, want := range map[string]string{
		gitHub:                               "[c1 c1 - - -]",
		"payload=" + url.QueryEscape(gitHub): "[c1 c1 - - -]",
		`{"ref": "refs/tags/main", "after": "c1",
    "project": {"git_ssh_url": "git@git.example:team/app.git", "default_branch": "main"}}`: "[- - c1 - -]",
		`{"push": {"changes": [{"new": null}, {"new": {"type": "branch", "name": "dev", "target": {"hash": "c1"}}}]},
    "repository": {"links": {"html": {"href": "https://git.example/team/app"}}}}`: "[-  - c1 -]",
		`{"changes": [{"refId": "refs/heads/main", "toHash": "c1"}],
    "repository": {"links": {"clone": [{"href": "ssh://git@git.example:7999/team/app.git"}]}}}`: "[c1  - - -]",
		`{"zen": "a ping", "repository": {"ssh_url": "git@git.example:team/app.git", "default_branch": "main"}}`: "[- - - - -]",
	} {
		p := parsePush(http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, []byte(body))
		if !p.isOf("ssh://git@git.example/team/app") || p.isOf("https://git.example/team/app2") ||
			p.isOf("https://other.example/team/app") || p.isOf("") {
			t.Errorf("%s is taken to be about %q", body, p.repositories)
		}
		var got []string
		for _, ref := range refs {
			commit, moved := p.moves(ref)
			if !moved {
				commit = "-"
			}
			got = append(got, commit)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s moves %v; want %s", body, got, want)
		}
	}
}

func TestProofs(t *testing.T) {
	// Test case 2 of RFC 4231.
	const secret, body = "Jefe", "what do ya want for nothing?"
	const sum = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	for _, c := range []struct {
		header, value, secret, body string
		want                        bool
	}{
		{"X-Hub-Signature-256", "sha256=" + sum, secret, body, true},
		{"X-Hub-Signature", "sha256=" + sum, secret, body, true},
		{"X-Gitea-Signature", sum, secret, body, true},
		{"X-Gitlab-Token", secret, secret, body, true},
		{"X-Hub-Signature-256", "sha256=" + sum, secret, body + " ", false},
		{"X-Hub-Signature-256", "sha256=" + sum, "other", body, false},
		{"X-Hub-Signature-256", "sha256=" + sum[:8], secret, body, false},
		{"X-Hub-Signature", "sha1=effcdf6ae5eb2fa2d27416d5f184df9c259a7c79", secret, body, false},
		{"X-Gitlab-Token", "Jef", secret, body, false},
		{"X-Gitlab-Token", "", "", body, false},
		// The signature of nothing under an empty key, which anyone can make.
		{"X-Gitea-Signature", "b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad", "", "", false},
	} {
		offered, _ := proofIn(http.Header{c.header: {c.value}})
		if offered.holds([]byte(c.secret), []byte(c.body)) != c.want {
			t.Errorf("wrong about %+v", c)
		}
	}
}
