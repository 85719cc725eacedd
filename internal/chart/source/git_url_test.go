package source

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestGitAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"https://git.example/a/b.git":       "https git.example /a/b.git",
		" git@git.example:a/b.git\n":        "ssh git.example a/b.git",
		"git.example:/srv/b":                "ssh git.example /srv/b",
		"git@[::1]:b":                       "ssh [::1] b",
		"ssh://git@git.example:2222/~me/b":  "ssh git.example:2222 ~me/b",
		"file:///etc":                       "",
		"file:/etc":                         "",
		"file://localhost/etc":              "",
		"/srv/repo":                         "",
		"../repo":                           "",
		`C:\repo`:                           "",
		"ext::sh -c true":                   "",
		"git://git.example/b":               "",
		"git@git.example:--upload-pack=x":   "",
		"ssh://git.example":                 "",
		"ssh://git.example/a%0Ab":           "",
		"user:hunter2@git.example/a/b.git":  "",
		"https:/user:hunter2@git.example/b": "",
	} {
		got := ""
		if u, err := parseGitURL(address); err == nil {
			got = u.Scheme + " " + u.Host + " " + u.Path
		}
		if got != want {
			t.Errorf("%q gives %q; want %q", address, got, want)
		}
	}
}

func TestEverySpellingOfARepositoryHasOneID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host := rapid.StringMatching(`[a-z]{2,6}\.[a-z]{2,4}`).Draw(t, "host")
		name := rapid.StringMatching(`[a-z][-a-z0-9_]{0,6}(/[a-z0-9][-a-z0-9_]{0,6}){0,3}`).Draw(t, "name")
		form := rapid.SampledFrom([]string{
			"https://H/N", "http://u:hunter2@H:3000/N", "ssh://git@H:2222/N", "git@H:N", "H:/N",
		}).Draw(t, "form")
		spelled := rapid.SampledFrom([]string{name, strings.ToUpper(name)}).Draw(t,
			"case") + rapid.SampledFrom([]string{"", "/", ".git", ".git/"}).Draw(t, "end")
		address := strings.NewReplacer("H", host, "N", spelled).Replace(form)
		if got := RepositoryID(address); got != host+"/"+name {
			t.Fatalf("%s has the ID %q", address, got)
		}
		if shown := gitDefault(address).String(); strings.Contains(shown, "hunter2") {
			t.Fatalf("%s is shown as %s", address, shown)
		}
	})
}

func TestNoAddressIsLocalOrAnOption(t *testing.T) {
	pieces := []string{"file", "ssh", "https", "git", "host", ":", "/", "//", "@", "-", ".", "~", "%0a", "\n", "[", "]", " ", "'"}
	rapid.Check(t, func(t *rapid.T) {
		address := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
		u, err := parseGitURL(address)
		if err == nil && (u.Hostname() == "" || strings.HasPrefix(address, "file:") ||
			strings.HasPrefix(u.Path, "-") || strings.Contains(u.Path, "\n")) {
			t.Fatalf("%q is accepted as %#v", address, u)
		}
	})
}
