package source

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/fault"
)

type fileSet = map[string]string

func gitAt(address string, ref v1alpha1.GitRef) Ref {
	return Ref{Git: &v1alpha1.GitSource{URL: address, Ref: ref}}
}

func gitDefault(address string) Ref { return gitAt(address, v1alpha1.GitRef{}) }

// readVersion returns the file "version" of the commit that ref names now.
func readVersion(t *testing.T, f *Fetcher, ref Ref, creds Credentials) (string, error) {
	commit, err := f.ResolveSince(t.Context(), ref, creds, f.gitCache.now())
	if err != nil {
		return "", err
	}
	tree, err := f.Checkout(t.Context(), ref, creds, commit)
	if err != nil {
		return "", err
	}
	data, err := fs.ReadFile(tree, "version")
	return string(data), err
}

func wantVersion(t *testing.T, ref Ref, creds Credentials, want string) {
	t.Helper()
	if got, err := readVersion(t, NewFetcher(Options{}), ref, creds); got != want || err != nil {
		t.Errorf("%s has version %q, %v; want %q", ref, got, err, want)
	}
}

func wantGitFault(t *testing.T, f *Fetcher, ref Ref, creds Credentials, reason fault.Reason, phrase string) {
	t.Helper()
	_, err := readVersion(t, f, ref, creds)
	if fault.ReasonOf(err) != reason || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s gave %s %v; want %s with %q", ref, fault.ReasonOf(err), err, reason, phrase)
	}
}

func sshSecret(t *testing.T, access sourcetest.SSHAccess) Credentials {
	return secretOf(t, "identity", string(access.Identity), "known_hosts", string(access.KnownHosts))
}

func TestGitReferences(t *testing.T) {
	t.Parallel()
	g := sourcetest.NewGit(t)
	empty := NewFetcher(Options{})
	wantGitFault(t, empty, gitDefault(g.URL), Credentials{}, ReasonChartNotFound, "has no default branch")
	// Files that are alike travel as deltas.
	filler := rand.Text() + strings.Repeat("filler ", 500)
	commit := func(version string) string {
		return g.Commit(fileSet{"version": version, "files/" + version: filler + version})
	}
	oldest, tagged := commit("oldest"), commit("tagged")
	var script strings.Builder
	for i := range recentCommits {
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter t <t@example.com> %d +0000\ndata 0\n", 1_700_000_100+i)
		if i == 0 {
			script.WriteString("from refs/heads/main^0\n")
		}
	}
	g.Run(script.String(), "fast-import", "--quiet")
	recent := commit("recent")
	commit("tip")
	g.CommitTo("feature/x", fileSet{"version": "feature"})
	g.Tag("annotated", tagged)
	g.Run("", "tag", "light", tagged)
	g.Run("", "repack", "-adfq")
	overSSH := g.ServeSSH()

	for address, creds := range map[string]Credentials{g.URL: {}, overSSH.URL: sshSecret(t, overSSH)} {
		for ref, want := range map[v1alpha1.GitRef]string{
			{}: "tip", {Branch: "feature/x"}: "feature", {Tag: "annotated"}: "tagged", {Tag: "refs/tags/light"}: "tagged",
			{Commit: recent}: "recent", {Branch: "main", Commit: oldest}: "oldest",
		} {
			wantVersion(t, gitAt(address, ref), creds, want)
		}
		wantGitFault(t, empty, gitAt(address, v1alpha1.GitRef{Branch: "master"}), creds, ReasonChartNotFound, "[feature/x, main]")
		wantGitFault(t, empty, gitAt(address, v1alpha1.GitRef{Commit: strings.Repeat("a", 40)}), creds, ReasonChartNotFound,
			"has no commit aaaa")
		wantGitFault(t, empty, gitAt(address, v1alpha1.GitRef{Commit: "abc1234"}), creds, ReasonInvalidReference,
			"not a full hash")
		wantGitFault(t, empty, gitDefault(address+"x"), creds, ReasonSourceUnavailable, "check the")
	}

	g.Run("", "tag", "--delete", "annotated", "light")
	fetchesFor := func(commit, version string) int {
		before := g.Fetches()
		wantVersion(t, gitAt(g.URL, v1alpha1.GitRef{Commit: commit}), Credentials{}, version)
		return g.Fetches() - before
	}
	if near, far := fetchesFor(recent, "recent"), fetchesFor(oldest, "oldest"); near != 1 || far != 2 {
		t.Errorf("a recent commit took %d fetches and an old one %d; want 1 and 2", near, far)
	}
	g.Run("", "config", "uploadpack.allowAnySHA1InWant", "true")
	if far := fetchesFor(oldest, "oldest"); far != 1 {
		t.Errorf("an old commit took %d fetches from a server that offers any; want 1", far)
	}
	wantGitFault(t, empty, gitAt(g.URL, v1alpha1.GitRef{Commit: strings.Repeat("a", 40)}), Credentials{}, ReasonChartNotFound,
		"has no commit aaaa")
}

func TestGitCallersShareOneListingAndOneFetch(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	first := g.Commit(fileSet{"version": "1"})
	var callers sync.WaitGroup
	for range 30 {
		callers.Go(func() {
			commit, err := f.ResolveSince(t.Context(), gitDefault(g.URL), Credentials{}, time.Now().Add(-time.Hour))
			if err == nil {
				_, err = f.Checkout(t.Context(), gitDefault(g.URL), Credentials{}, commit)
			}
			if err != nil || commit != first {
				t.Errorf("got %s, %v", commit, err)
			}
		})
	}
	callers.Wait()
	if g.Listings() != 2 || g.Fetches() != 1 {
		t.Errorf("%d listings and %d fetches; want one listing, and one fetch with its own", g.Listings(), g.Fetches())
	}
}

func TestResolveSinceIgnoresAnAnswerAlreadyOnItsWay(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	g.Commit(fileSet{"version": "1"})
	answered, release, once := make(chan struct{}), make(chan struct{}), sync.Once{}
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		g.ServeHTTP(w, r) // The reply stays in the server's buffer until this function returns.
		once.Do(func() { close(answered); <-release })
	})
	ref := gitDefault(slow.URL + "/repo.git")
	go f.ResolveSince(t.Context(), ref, Credentials{}, f.gitCache.now()) //nolint:errcheck // Only its request matters.
	<-answered
	second := g.Commit(fileSet{"version": "2"})
	since := time.Now()
	time.AfterFunc(50*time.Millisecond, func() { close(release) })
	if got, err := f.ResolveSince(t.Context(), ref, Credentials{}, since); got != second {
		t.Errorf("got %s, %v; want %s", got, err, second)
	}
}

func TestGitOverHTTPKeepsCredentialsToTheirHost(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	commit := g.Commit(fileSet{"version": "1"})
	login := []string{"username", "ci", "password", "hunter2"}

	elsewhere := serve(t, g.ServeHTTP)
	home := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+r.URL.RequestURI(), http.StatusFound)
	})
	wantVersion(t, gitDefault(home.URL+"/repo.git"), secretOf(t, login...), "1")
	for _, request := range elsewhere.take() {
		if request.Header.Get("Authorization") != "" {
			t.Errorf("%s %s on another server got the login", request.Method, request.URL)
		}
	}
	wantVersion(t, gitDefault(elsewhere.URL+"/repo.git"), secretOf(t, "token", "hunter2"), "1")
	for _, request := range elsewhere.take() {
		if got := request.Header.Get("Authorization"); got != "Bearer hunter2" {
			t.Errorf("%s %s was sent with %q", request.Method, request.URL, got)
		}
	}
	proxy := serve(t, g.ServeHTTP)
	wantVersion(t, gitDefault(home.URL+"/repo.git"), secretOf(t, "proxy", proxy.URL), "1")
	if len(proxy.take()) == 0 {
		t.Error("the proxy was not used")
	}

	g.RequireBasicAuth("ci", "hunter2")
	address, ca := g.ServeTLS()
	wantGitFault(t, f, gitDefault(address), secretOf(t, login...), ReasonSourceUnavailable, "not trusted")
	if got, err := readVersion(t, f, gitDefault(address), secretOf(t, append(login, "ca.crt", string(ca))...)); got != "1" {
		t.Errorf("got %q, %v", got, err)
	}
	wantGitFault(t, f, gitAt(address, v1alpha1.GitRef{Commit: commit}), secretOf(t, "ca.crt", string(ca)),
		ReasonAuthenticationFailed, "401")
	wantVersion(t, gitDefault(strings.Replace(g.URL, "//", "//ci:hunter2@", 1)), Credentials{}, "1")
	page := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>hunter2</html>") })
	wantGitFault(t, f, gitDefault(page.URL), Credentials{}, ReasonSourceInvalid, "login page")
}

func TestGitOverSSHChecksBothKeys(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	g.Commit(fileSet{"version": "1"})
	access := g.ServeSSH()
	ref, identity, hosts := gitDefault(access.URL), string(access.Identity), string(access.KnownHosts)
	address, _ := url.Parse(access.URL)
	otherIdentity, other := sourcetest.NewSSHKey(t)
	name, key, _ := strings.Cut(hosts, " ")
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	raw, _ := ssh.ParseRawPrivateKey(access.Identity)
	locked, _ := ssh.MarshalPrivateKeyWithPassphrase(raw, "", []byte("hunter2"))

	wantVersion(t, ref, secretOf(t, "ssh-privatekey", windows(identity), "known_hosts", windows("# comment\n"+hosts+"\n")), "1")
	wantVersion(t, ref,
		secretOf(t, "identity", string(pem.EncodeToMemory(locked)), "password", "hunter2", "known_hosts",
			knownhosts.HashHostname(name)+" "+key), "1")
	served := g.Listings()
	for _, c := range []struct {
		identity, hosts string
		reason          fault.Reason
		phrase          string
	}{
		{
			identity, knownhosts.Line([]string{address.Host}, other.PublicKey()), ReasonHostKeyRejected,
			"is not the one in known_hosts",
		},
		{identity, "git.example " + key, ReasonHostKeyRejected, "is unknown"},
		{identity, hosts + "@revoked * " + key, ReasonHostKeyRejected, "host key SHA256:"},
		{identity, "", ReasonInvalidCredentials, "known_hosts"},
		{identity, "hunter2", ReasonInvalidCredentials, "a line in known_hosts"},
		{"", hosts, ReasonInvalidCredentials, "identity"},
		{string(otherIdentity), hosts, ReasonAuthenticationFailed, "refused the SSH key"},
	} {
		wantGitFault(t, f, ref, secretOf(t, "identity", c.identity, "known_hosts", c.hosts), c.reason, c.phrase)
	}
	if g.Listings() != served {
		t.Error("a refused connection reached the repository")
	}
}

func TestGitOverSSHTrustsACertificateAuthority(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	g.Commit(fileSet{"version": "1"})
	_, authority := sourcetest.NewSSHKey(t)
	_, stranger := sourcetest.NewSSHKey(t)
	_, host := sourcetest.NewSSHKey(t)
	certified := func(by ssh.Signer, name string, until uint64) (Ref, Credentials) {
		certificate := &ssh.Certificate{
			Key: host.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{name}, ValidBefore: until,
		}
		if err := certificate.SignCert(rand.Reader, by); err != nil {
			t.Fatal(err)
		}
		access := g.ServeSSHAs(must(ssh.NewCertSigner(certificate, host)))
		access.KnownHosts = []byte("@cert-authority " + knownhosts.Line([]string{must(url.Parse(access.URL)).Host},
			authority.PublicKey()))
		return gitDefault(access.URL), sshSecret(t, access)
	}
	ref, creds := certified(authority, "127.0.0.1", ssh.CertTimeInfinity)
	wantVersion(t, ref, creds, "1")
	ref, creds = certified(stranger, "127.0.0.1", ssh.CertTimeInfinity)
	wantGitFault(t, f, ref, creds, ReasonHostKeyRejected, "host key SHA256:")
	ref, creds = certified(authority, "git.example", ssh.CertTimeInfinity)
	wantGitFault(t, f, ref, creds, ReasonHostKeyRejected, "host key SHA256:")
	ref, creds = certified(authority, "127.0.0.1", 1)
	wantGitFault(t, f, ref, creds, ReasonHostKeyRejected, "host key SHA256:")
}

func TestGitShowsAClientCertificateToItsOwnHostOnly(t *testing.T) {
	t.Parallel()
	g, id := sourcetest.NewGit(t), newIdentity(t)
	g.Commit(fileSet{"version": "1"})
	ref := gitDefault(id.serve(t, tls.RequireAndVerifyClientCert, g.ServeHTTP).URL + "/repo.git")
	wantVersion(t, ref, id.secret(t), "1")
	if _, err := readVersion(t, NewFetcher(Options{}), ref, secretOf(t, "ca.crt", id.certificate)); err == nil {
		t.Error("the server let in a client without a certificate")
	}

	elsewhere := id.serve(t, tls.RequestClientCert, g.ServeHTTP)
	home := id.serve(t, tls.RequireAndVerifyClientCert, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+r.URL.RequestURI(), http.StatusFound)
	})
	wantVersion(t, gitDefault(home.URL+"/repo.git"), id.secret(t), "1")
	for _, request := range elsewhere.take() {
		if len(request.TLS.PeerCertificates) > 0 {
			t.Errorf("%s %s on another server got the certificate", request.Method, request.URL)
		}
	}
}

func TestSameRef(t *testing.T) {
	own := gitAt("https://git.example/team/app.git", v1alpha1.GitRef{Branch: "main"}).Git
	for address, want := range map[string]bool{
		"https://Git.example/team/app": true, "ssh://git@git.example:2222/team/app.git": true,
		"https://git.example:8443/team/app.git": false, "https://git.example/team/other.git": false, "/srv/app": false,
	} {
		if got := SameRef(own, gitAt(address, own.Ref).Git); got != want {
			t.Errorf("%s: got %t", address, got)
		}
	}
	if SameRef(own, gitAt(own.URL, v1alpha1.GitRef{Tag: "main"}).Git) || SameRef(own, nil) {
		t.Error("a tag, or no repository at all, passes for the branch")
	}
}

func TestGitLimits(t *testing.T) {
	t.Parallel()
	g := sourcetest.NewGit(t)
	noise := make([]byte, 200<<10)
	rand.Read(noise)
	g.CommitTo("noise", fileSet{"version": string(noise)})
	g.CommitTo("zeros", fileSet{"version": strings.Repeat("0", 2<<20)})
	alike := fileSet{}
	for i := range 40 {
		alike[fmt.Sprint(i)] = string(noise[:50<<10]) + fmt.Sprint(i)
	}
	g.CommitTo("deltas", alike)
	// Thirty small objects that come to a billion files.
	entry := "100644 blob " + g.Run("", "hash-object", "-w", "--stdin")
	var tree string
	for range 30 {
		tree = g.Run(entry+"\ta\n"+entry+"\tb\n", "mktree")
		entry = "040000 tree " + tree
	}
	g.Reset("doubling", g.Run("", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit-tree", "-m", "x", tree))

	f := NewFetcher(Options{MaxPackBytes: 100 << 10, MaxGitBytes: 1 << 20, MaxGitFiles: 1000})
	limits := map[string]string{
		"noise": "102400 bytes to download", "zeros": "inflates to more than 1 MiB", "deltas": "inflates to more than 1 MiB",
		"doubling": "more than 1000 files",
	}
	for range 2 {
		for branch, phrase := range limits {
			wantGitFault(t, f, gitAt(g.URL, v1alpha1.GitRef{Branch: branch}), Credentials{}, ReasonSourceTooLarge, phrase)
		}
	}
	if g.Fetches() != len(limits) {
		t.Errorf("%d fetches; want each refusal to be remembered", g.Fetches())
	}
	ref := gitAt(g.URL, v1alpha1.GitRef{Branch: "deltas"})
	whole, err := NewFetcher(Options{}).Checkout(t.Context(), ref, Credentials{}, g.Run("", "rev-parse", "deltas"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range alike {
		if got, _ := whole.ReadFile(name); string(got) != want {
			t.Errorf("file %s came out wrong", name)
		}
	}
}
