package source

import (
	"fmt"
	"strings"
	"testing"
)

func TestRefDescribesItself(t *testing.T) {
	const repo = "https://charts.example.com"
	digest := sum(nil)
	for _, test := range []struct {
		ref      Ref
		text     string
		floating bool
	}{
		{web(repo, "1.2.3"), "web 1.2.3 from " + repo, false},
		{web(repo, "v1.2.3-x.1+b"), "web v1.2.3-x.1+b from " + repo, false},
		{web(repo, "1.2"), "web 1.2 from " + repo, true},
		{web(repo, "1.2.x"), "web 1.2.x from " + repo, true},
		{web("https://u:"+hidden+"@charts.example.com?sig="+hidden, ""), "web from " + repo, true},
		{web("https://u:"+hidden+"/@charts.example.com", "1.2.3"), "web 1.2.3 from an invalid address", false},
		{Ref{URL: "u:" + hidden + "@example.com/a.tgz"}, "an invalid address", false},
		{Ref{URL: repo + "/a.tgz?sig=" + hidden + "#" + hidden}, repo + "/a.tgz", false},
		{Ref{URL: "oci://example.com/web"}, "oci://example.com/web", true},
		{Ref{URL: "oci://example.com/web", Version: "1.0.0"}, "oci://example.com/web 1.0.0", false},
		{Ref{URL: "oci://example.com/web:latest"}, "oci://example.com/web:latest", true},
		{Ref{URL: "oci://example.com/web:1.0.0_a"}, "oci://example.com/web:1.0.0_a", false},
		{Ref{URL: "oci://example.com/web:latest@" + digest}, "oci://example.com/web:latest@" + digest, false},
		{Ref{Content: []byte{1}}, "inline chart", false},
	} {
		if text, floating := test.ref.String(), test.ref.Floating(); text != test.text || floating != test.floating {
			t.Errorf("got %q, floating %t; want %q, %t", text, floating, test.text, test.floating)
		}
	}
}

func TestMalformedRefIsPermanentAndMakesNoRequest(t *testing.T) {
	server := serve(t, files(nil))
	oci := ociURL(server.URL)
	for phrase, ref := range map[string]Ref{
		"but 0 are set":              {},
		"but 2 are set":              {Repo: server.URL, Name: "web", URL: server.URL},
		"without name":               {Repo: server.URL},
		"repo is not a valid":        web("stable", ""),
		"url is not a valid":         {URL: "file:///web.tgz"},
		"percent-encode":             {URL: strings.Replace(server.URL, "//", "//u:"+hidden+"%@", 1)},
		"neither a version nor":      web(server.URL, "latest"),
		"64 hexadecimal digits":      {URL: server.URL, Digest: "sha256:abc"},
		"lower case":                 {Repo: oci, Name: "Web"},
		"not a valid OCI reference":  {URL: oci + "/web@sha256:abc"},
		"differs from the tag":       {URL: oci + "/web:1.0.0", Version: "2.0.0"},
		"content is not a gzip arch": {Content: []byte("H4sI")},
	} {
		_, err := NewFetcher(Options{}).Fetch(t.Context(), ref, anonymous, 0)
		wantFault(t, err, ReasonInvalidReference, true, phrase)
	}
	server.saw(t)
}

func TestInlineContent(t *testing.T) {
	f := newFixture(t, Options{})
	content := chart(t, "1.0.0")
	f.gets(Ref{Content: content}, anonymous, "1.0.0")
	f.gets(Ref{Content: content, Digest: strings.ToUpper(sum(content))}, anonymous, "1.0.0")
	_, err := f.Fetch(t.Context(), Ref{Content: content, Digest: sum(nil)}, anonymous, 0)
	wantFault(t, err, ReasonDigestMismatch, true, sum(content), sum(nil))
}

func TestMalformedSecretIsPermanent(t *testing.T) {
	for phrase, data := range map[string]map[string][]byte{
		"only the keys pass, user":    dataOf("user", "u", "pass", hidden),
		"only one of username":        dataOf("password", hidden),
		"keep one kind":               dataOf("token", hidden, "username", "u", "password", hidden),
		"on one line":                 dataOf("token", hidden+"\nmore"),
		"no valid Docker config":      dataOf(".dockerconfigjson", `{"auths":{"h":{"auth":"aHVudGVyMg=="}}}`),
		"secret docker-registry":      dataOf(".dockerconfigjson", hidden),
		"no certificate in ca.crt":    dataOf("ca.crt", hidden),
		"no matching pair in tls.crt": dataOf("tls.key", hidden),
		"no valid URL in proxy":       dataOf("proxy", "u:"+hidden+"@proxy:3128"),
	} {
		_, err := CredentialsFromSecret(data)
		wantFault(t, err, ReasonInvalidCredentials, true, phrase)
	}
}

func TestPrintedCredentialsShowNothing(t *testing.T) {
	creds := secretOf(t, "token", hidden)
	if text := fmt.Sprintf("%v %+v %#v", creds, creds, creds); strings.Contains(text, hidden) {
		t.Error(text)
	}
}

func TestDockerHubGoesByThreeNames(t *testing.T) {
	for _, name := range []string{"https://index.docker.io/v1/", "docker.io", "registry-1.docker.io"} {
		creds := secretOf(t, ".dockerconfigjson", `{"auths":{"`+name+`":{"username":"u","password":"p"}}}`)
		if found, _ := creds.secret.dockerLogins.find("registry-1.docker.io", "team/web"); found.Password != "p" {
			t.Errorf("the entry for %s was not used", name)
		}
	}
}
