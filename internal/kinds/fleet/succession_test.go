package fleet

import (
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
)

func TestRemovalWaitsForAHelmOpThatNamesItsRelease(t *testing.T) {
	const refused = ", status: {conditions: [{type: Accepted, status: 'False'}]}"
	failure := errors.New("no such Secret")
	set := &v1alpha1.ReleaseSet{Spec: v1alpha1.ReleaseSetSpec{Clusters: []v1alpha1.ClusterMatch{{Names: []string{"local"}}}}}
	set.Spec.Template.Spec.ReleaseName, set.Spec.Template.Spec.TargetNamespace = "db", "data"
	owner := OwnerOf(&fleetv1.GitRepo{})
	for _, test := range []struct {
		name, op string
		known    note
		waits    bool
	}{
		{"refused", "metadata: {name: db}, spec: {defaultNamespace: data}" + refused, note{}, true},
		{"in a target", "spec: {namespace: data, targets: [{helm: {releaseName: db}}]}" + refused, note{}, true},
		{"another namespace", "metadata: {name: db}" + refused, note{}, false},
		{"another name", "metadata: {name: web}, spec: {namespace: data}" + refused, note{}, false},
		{"its poll fails", "metadata: {name: db}, spec: {namespace: data}", note{pollErr: failure}, true},
		{"its Secret is missing", "metadata: {name: db}, spec: {namespace: data}", note{result: &result{err: failure}}, true},
		{"it is stopped", "metadata: {name: db}, spec: {namespace: data}", note{result: &result{problems: []string{"a"}}}, true},
		{"it chose other clusters", "metadata: {name: db}, spec: {namespace: data}", note{result: &result{}}, false},
	} {
		var op fleetv1.HelmOp
		if err := yaml.UnmarshalStrict([]byte("{"+test.op+"}"), &op); err != nil {
			t.Fatal(err)
		}
		others := successors{wanted: helmReleases{}, claimed: map[client.ObjectKey]string{}}
		others.add(OwnerOf(&op), test.known, owner, "abc")
		if got := others.awaitedBy(removal{set: set}); strings.Contains(got, "data/db") != test.waits {
			t.Errorf("%s: got %q, want a wait: %t", test.name, got, test.waits)
		}
		if got := others.awaitedBy(removal{set: set, spared: []string{"local"}}); got != "" {
			t.Errorf("%s: a removal that uninstalls nothing is %s", test.name, got)
		}
	}
}
