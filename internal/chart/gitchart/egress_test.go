package gitchart

import (
	"fmt"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/fault"
)

func TestPolicyCoversDependencies(t *testing.T) {
	repository := sourcetest.NewRepository(t)
	content := files{
		"Chart.yaml": chartYAML("web", "1.0.0", fmt.Sprintf("{name: db, version: 1.0.0, repository: %q}", repository.URL)),
	}
	_, err := buildOf(t, content, "", source.Credentials{}.Within(egress.NoLocal))
	if fault.ReasonOf(err) != egress.ReasonAddressRefused || len(repository.Requests()) > 0 {
		t.Errorf("got %v after the requests %v", err, repository.Requests())
	}
}

func TestPolicyCoversSSHAndACommitInTheCache(t *testing.T) {
	g := sourcetest.NewGit(t)
	commit, access := g.Commit(files{"a.yaml": configMap("a", "b")}), g.ServeSSH()
	ref := source.Ref{Git: &v1alpha1.GitSource{URL: access.URL}}
	creds, err := source.CredentialsFromSecret(map[string][]byte{"identity": access.Identity, "known_hosts": access.KnownHosts})
	if err == nil {
		_, err = builder.Fetcher.Checkout(t.Context(), ref, creds, commit)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = builder.Fetcher.Checkout(t.Context(), ref, creds.Within(egress.NoLocal), commit)
	if fault.ReasonOf(err) != egress.ReasonAddressRefused {
		t.Errorf("got %v", err)
	}
}
