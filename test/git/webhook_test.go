package git

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

var webhookAddress = regexp.MustCompile(`Listening for webhooks.*?(127\.0\.0\.1:\d+)`)

func TestWebhookWakesManyReleasesWithOneFetch(t *testing.T) {
	e, controller, g := start(t, "--webhook-bind-address=127.0.0.1:0")
	createSecret(e, "hook", files{"token": "hunter2\n"})
	createSecret(e, "other", files{"token": "another"})
	first := g.Commit(chartWith("first"))
	g.Reset("dev", first)
	const signed = "webhookSecretRef: {name: hook}"
	var woken []*h.Release
	for i := range 8 {
		woken = append(woken, hold(e, fmt.Sprint("web-", i), g.URL, signed))
	}
	left := []*h.Release{
		hold(e, "unsigned", g.URL, ""), hold(e, "other-secret", g.URL, "webhookSecretRef: {name: other}"),
		hold(e, "other-branch", g.URL, "ref: {branch: dev}, "+signed),
	}
	for _, release := range append(left, woken...) {
		awaitCommit(release, first)
	}
	// Its account may not read the Secret.
	tenant := e.Declare("tenant",
		fmt.Sprintf("serviceAccountName: default\nchart: {interval: 1h, git: {url: %q, %s}}", g.URL, signed))
	left = append(left, tenant)
	h.Want(e, "fetches for eleven releases", g.Fetches(), 1)

	second := g.Commit(chartWith("second"))
	payload := func(repository string) string {
		return fmt.Sprintf(`{"ref": "refs/heads/main", "after": %q, `+
			`"repository": {"ssh_url": "git@127.0.0.1:%s", "default_branch": "main"}}`, second, repository)
	}
	address := webhookAddress.FindStringSubmatch(controller.Log())[1]
	post := func(secret, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address, strings.NewReader(body))
		e.Must(err)
		if secret != "" {
			mac := hmac.New(sha256.New, []byte(secret))
			mac.Write([]byte(body))
			request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		}
		response, err := http.DefaultClient.Do(request)
		e.Must(err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		e.Must(err)
		return fmt.Sprintf("%d %s", response.StatusCode, reply)
	}
	wantUntouched := func(releases []*h.Release) {
		for _, release := range releases {
			h.Want(e, "refresh token of "+release.Name, release.Get().Annotations[v1alpha1.RefreshAnnotation], "")
		}
	}
	const refused = "401 Unauthorized\n"
	h.Want(e, "no signature", post("", payload("repo")), refused)
	h.Want(e, "wrong secret", post("guess", payload("repo")), refused)
	h.Want(e, "wrong secret for another repository", post("guess", payload("unknown")), refused)
	for _, body := range []string{payload("unknown"), `{"object_kind": "pipeline"}`, "{"} {
		h.Want(e, "right secret for another repository or event", post("hunter2", body), "200 OK\n")
	}
	e.WantText(post("hunter2", payload("repo")+strings.Repeat(" ", 5<<20)), "413")
	wantUntouched(woken)

	h.Want(e, "good", post("hunter2", payload("repo")), "200 OK\n")
	for _, release := range woken {
		awaitCommit(release, second).AwaitHistory(two)
	}
	wantUntouched(left)
	h.Want(e, "fetches for two commits", g.Fetches(), 2)

	e.Kubectl("", "create", "role", "hook", "--verb=get", "--resource=secrets", "--resource-name=hook")
	e.Kubectl("", "create", "rolebinding", "hook", "--role=hook", "--serviceaccount="+e.Namespace+":default")
	e.Eventually("the tenant to be told", func() bool {
		post("hunter2", payload("repo"))
		return tenant.Get().Annotations[v1alpha1.RefreshAnnotation] != ""
	})
}
