package resolve

import (
	"testing"

	"sigs.k8s.io/kustomize/api/types"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release"
)

// A change to these digests would upgrade every release of every user.
func TestDigestsOfFormat1NeverChange(t *testing.T) {
	ref := source.Ref{Repo: "oci://charts.example/", Name: "web", Version: "1.x", PlainHTTP: true}
	if got := sourceDigest(ref); got != "f2e3bad5cea445e25654563d602994957d9004fd" {
		t.Errorf("source digest: %s", got)
	}
	parsed, err := values.Parse([]byte("{z: [1, 2.5, 1000000, null], a: {b: '<é>', c: true}}"))
	if err != nil {
		t.Fatal(err)
	}
	patches := []render.Patch{{Patch: "- {op: remove, path: /a}", Target: &render.Target{Kind: "Job"}}}
	if got, err := valuesDigest(parsed, patches, "token"); got != "896ed03d167669e6659669c4a71d3a7c773cc88e" || err != nil {
		t.Errorf("values digest: %s, %v", got, err)
	}
}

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

func TestArtifactAndPostRenderDigestsNeverChange(t *testing.T) {
	artifact := &source.Artifact{Origin: "o", Version: "1.0.0", Build: "b"}
	ref := source.Ref{URL: "http://anywhere", Digest: "sha256:1", Artifact: artifact}
	if got := sourceDigest(ref); got != "5c75c8170b1d661220a8af9420021f9985063480" {
		t.Errorf("source digest: %s", got)
	}
	intent := &release.Intent{}
	intent.PostRender = &render.PostRender{
		Stages: []render.Stage{{
			Patches: []types.Patch{{Patch: "p", Target: &types.Selector{LabelSelector: "a=b"}}}, Images: []types.Image{{Name: "i"}},
		}},
		Labels: map[string]string{"a": "b"}, OriginLabels: map[string]string{"c": "d"}, Hooks: render.HooksApart,
	}
	if got := withShaping("values", intent); got != "5b2e001ef4a28da7a376993335b79b334217f8cb" {
		t.Errorf("values digest: %s", got)
	}
}
