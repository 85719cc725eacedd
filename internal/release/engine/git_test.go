package engine

import (
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
)

func TestGitDigestNeverChangesAndLeavesOutAccess(t *testing.T) {
	secret := &v1alpha1.SecretRef{Name: "s"}
	ref := source.Ref{InsecureSkipTLSVerify: true, Git: &v1alpha1.GitSource{
		URL: "https://git.example/a", Ref: v1alpha1.GitRef{Branch: "main"}, Path: "p", ChartName: "web",
		WebhookSecretRef: secret, Dependencies: v1alpha1.GitDependencies{SecretRef: secret, URLPattern: "x", PlainHTTP: true},
	}}
	if got := sourceDigest(ref); got != "49c3bffe7fb3e8f5b0fd907c0a1d0a479d030ea2" {
		t.Errorf("the digest is %s", got)
	}
}
