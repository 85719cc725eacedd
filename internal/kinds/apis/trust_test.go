package apis

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

// withoutSpec leaves out a front end's translation, which may read the cluster and has no say in a namespace's trust.
type withoutSpec struct{ kinds.FrontEnd }

func (withoutSpec) Spec(context.Context, client.Reader, client.Object) (release.Intent, error) {
	return release.Intent{}, nil
}

// Fleet's admission policy guards only Pawl's own kinds, so anyone who may write another kind can copy the label.
func TestFleetsLabelEarnsTrustOnlyOnARelease(t *testing.T) {
	selected, err := Select([]string{"k3s"}, Options{Confined: true})
	if err != nil {
		t.Fatal(err)
	}
	trust := kinds.Trust{Namespaces: []string{"fleet-local"}, ForFleet: []string{"fleet-local"}}
	for _, api := range selected {
		for _, repo := range []string{"", "apps"} {
			kind := api.FrontEnd.Kind()
			object := kind.NewObject()
			object.SetNamespace("fleet-local")
			object.SetLabels(map[string]string{"fleet.cattle.io/repo-name": repo})
			intent, err := kinds.IntentOf(t.Context(), withoutSpec{api.FrontEnd}, nil, object, trust)
			if err != nil {
				t.Fatal(err)
			}
			if want := kind.Kind == "Release" && repo != ""; intent.Trusted != want || intent.IsRestricted() == want {
				t.Errorf("a %s with the label %q has the rights %+v, want trusted = %t", kind.Kind, repo, intent.Rights, want)
			}
		}
	}
}
