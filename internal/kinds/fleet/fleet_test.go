package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
)

// GitRepos hold this text, and one that could not be read would move a GitRepo whose polling is off.
func TestStoredPin(t *testing.T) {
	const stored = `{"commit":"abc","uid":"u","generation":2,"refresh":"r"}`
	repo := OwnerOf(&fleetv1.GitRepo{ObjectMeta: metav1.ObjectMeta{
		UID: "u", Generation: 2, Annotations: map[string]string{pinAnnotation: stored, v1alpha1.RefreshAnnotation: "r"},
	}})
	if written, _ := json.Marshal(pinAt(repo, Revision{Commit: "abc"})); string(written) != stored {
		t.Errorf("wrote %s", written)
	}
	if read, current := pinOf(repo); !current || read != pinAt(repo, Revision{Commit: "abc"}) {
		t.Errorf("read %+v, current %t", read, current)
	}
	repo.UID = "restored"
	if _, current := pinOf(repo); current {
		t.Error("the pin of a backup was believed")
	}
}

func TestObsolete(t *testing.T) {
	set := func(name, dir string) *v1alpha1.ReleaseSet {
		return &v1alpha1.ReleaseSet{ObjectMeta: metav1.ObjectMeta{
			Name: name, Annotations: map[string]string{bundle.DirAnnotation: dir},
		}}
	}
	sets := []*v1alpha1.ReleaseSet{set("apps-web", "web"), set("special", "db")}
	web, broken := bundle.Bundle{Name: "apps-web", Dir: "web"}, errors.New("broken")
	for _, test := range []struct {
		name          string
		good, stopped []bundle.Bundle
		want          string
	}{
		{"removed", []bundle.Bundle{web}, nil, "special"},
		{"moved, with its name", []bundle.Bundle{web, {Name: "special", Dir: "new"}}, nil, ""},
		{"renamed", []bundle.Bundle{web, {Name: "other", Dir: "db"}}, nil, "special"},
		{"renamed to a name that is taken", []bundle.Bundle{web}, []bundle.Bundle{{Name: "other", Dir: "db"}}, ""},
		{"broken beside a removal", nil, []bundle.Bundle{{Name: "apps-db", Dir: "db", Err: broken}}, "apps-web"},
		{"moved and broken", nil, []bundle.Bundle{{Name: "apps-new", Dir: "new", Err: broken}}, ""},
	} {
		var names []string
		for _, gone := range obsolete(sets, append(test.good, test.stopped...), test.stopped) {
			names = append(names, gone.Name)
		}
		if got := strings.Join(names, " "); got != test.want {
			t.Errorf("%s: would delete %q, want %q", test.name, got, test.want)
		}
	}
}

func TestSpared(t *testing.T) {
	set := func(release string, policy v1alpha1.DeletionPolicy, clusters ...string) *v1alpha1.ReleaseSet {
		return &v1alpha1.ReleaseSet{Spec: v1alpha1.ReleaseSetSpec{
			Clusters: []v1alpha1.ClusterMatch{{Names: clusters}},
			Template: v1alpha1.ReleaseTemplate{Spec: v1alpha1.ReleaseSpec{ReleaseName: release, DeletionPolicy: policy}},
		}}
	}
	old, customized := set("web", "", "a", "b"), set("other", "", "a", "b")
	customized.Spec.Overrides = []v1alpha1.Override{{
		Clusters: []v1alpha1.ClusterMatch{{Names: []string{"b"}}},
		Spec:     &runtime.RawExtension{Raw: []byte(`{"releaseName":"web"}`)},
	}}
	spared := func(gone *v1alpha1.ReleaseSet, staying []*v1alpha1.ReleaseSet) []string {
		wanted := helmReleases{}
		for _, set := range staying {
			wanted.add(set)
		}
		return removals(&Owner{}, []*v1alpha1.ReleaseSet{gone}, wanted)[0].spared
	}
	for name, test := range map[string]struct {
		got  []string
		want string
	}{
		"removed":                    {spared(old, nil), ""},
		"kept":                       {spared(set("web", v1alpha1.DeletionOrphan, "a", "b"), nil), "a b"},
		"renamed for one cluster":    {spared(old, []*v1alpha1.ReleaseSet{set("web", "", "a")}), "a"},
		"named by a customization":   {spared(old, []*v1alpha1.ReleaseSet{customized}), "b"},
		"narrowed":                   {dropped(old, set("web", "", "a")), ""},
		"narrowed and kept, at once": {dropped(old, set("web", v1alpha1.DeletionOrphan, "a")), "b"},
	} {
		if got := strings.Join(test.got, " "); got != test.want {
			t.Errorf("%s: spares %q, want %q", name, got, test.want)
		}
	}
}

func TestStateOf(t *testing.T) {
	release := func(commit string, ready metav1.ConditionStatus, reason, raised string) *v1alpha1.Release {
		return &v1alpha1.Release{
			Spec: v1alpha1.ReleaseSpec{Chart: v1alpha1.Chart{Git: &v1alpha1.GitSource{Ref: v1alpha1.GitRef{Commit: commit}}}},
			Status: v1alpha1.ReleaseStatus{Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionReady, Status: ready, Reason: reason}, {Type: raised, Status: metav1.ConditionTrue},
			}},
		}
	}
	deployed := release("new", metav1.ConditionTrue, "Deployed", "")
	for _, test := range []struct {
		name     string
		release  *v1alpha1.Release
		unseen   bool
		setReady metav1.ConditionStatus
		lag      string
		want     fleetv1.State
	}{
		{name: "ready", release: deployed, want: fleetv1.StateReady},
		{name: "absent", want: fleetv1.StatePending},
		{name: "the set has not seen its change", release: deployed, unseen: true, want: fleetv1.StateWaitApplied},
		{name: "drifted", release: release("new", metav1.ConditionTrue, "Deployed", v1alpha1.ConditionDrifted),
			want: fleetv1.StateModified},
		{name: "held back", release: deployed, lag: "WaitingForWave", want: fleetv1.StateOutOfSync},
		{name: "held back and not listed", release: release("old", metav1.ConditionTrue, "Deployed", ""),
			want: fleetv1.StateOutOfSync},
		{name: "ready before the set knows", release: deployed, setReady: metav1.ConditionUnknown,
			lag: "Upgrading", want: fleetv1.StateWaitApplied},
		{name: "a template fails", release: deployed, setReady: metav1.ConditionFalse,
			lag: "TemplateFailed", want: fleetv1.StateErrApplied},
		{name: "failed", release: release("new", metav1.ConditionFalse, "HookFailed", v1alpha1.ConditionStalled),
			lag: "HookFailed", want: fleetv1.StateErrApplied},
		{name: "unhealthy", release: release("new", metav1.ConditionFalse, "Unhealthy", v1alpha1.ConditionStalled),
			lag: "Unhealthy", want: fleetv1.StateNotReady},
	} {
		set := &v1alpha1.ReleaseSet{Spec: v1alpha1.ReleaseSetSpec{Template: v1alpha1.ReleaseTemplate{Spec: deployed.Spec}}}
		set.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: test.setReady}}
		if test.release != nil && test.release.Spec.Chart.Git.Ref.Commit == "old" {
			set.Status.Outdated = []string{"edge"}
		}
		if test.unseen {
			set.Generation++
		}
		if test.lag != "" {
			set.Status.Lagging = []v1alpha1.LaggingCluster{{Cluster: "edge", Reason: test.lag}}
		}
		if got, _ := stateOf(set, "edge", test.release, len(set.Status.Outdated) > 0); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

// Caches list in no order, and a status that depended on it or on the time would be written for ever.
func TestStatusSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var deployments []deployment
		for i, state := range rapid.SliceOfN(rapid.SampledFrom(worstFirst), 0, 30).Draw(t, "states") {
			message := string(rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "message"))
			name, cluster := fmt.Sprint("bundle-", i/3), fmt.Sprint("edge-", i%3)
			message = strings.Repeat(message, 400)
			deployments = append(deployments, deployment{bundle: name, cluster: cluster, state: state, message: message})
		}
		object := rapid.SampledFrom(OwnerKinds).Draw(t, "kind").NewObject()
		statusAt := func(deployments []deployment, now time.Time) []byte {
			status, _ := ownerStatus(OwnerOf(object), ownerFacts{note: note{result: &result{}}, deployments: deployments}, now)
			_, stored := OwnerOf(object).statusChange(status)
			text, _ := json.Marshal(map[string]any{"status": stored})
			return text
		}
		first := statusAt(deployments, time.Unix(0, 0))
		if err := json.Unmarshal(first, object); err != nil {
			t.Fatal(err)
		}
		if second := statusAt(rapid.Permutation(deployments).Draw(t, "order"), time.Unix(60, 0)); string(second) != string(first) {
			t.Fatalf("%s became %s", first, second)
		}
		if sum := OwnerOf(object).Status.Summary; len(sum.NonReadyResources) != min(len(deployments)-sum.Ready, maxListed) {
			t.Fatalf("summary %+v", sum)
		}
	})
}

func TestLoginsByPath(t *testing.T) {
	logins, err := parseLogins([]byte("\ufeff# Charts\r\napps/*: {username: all, password: 1234}\r\n" +
		"apps/web:\r\n  username: web\r\n  caBundle: UEVN\r\n"))
	if err != nil || logins["apps/*"].Password != "1234" || string(logins["apps/web"].CABundle) != "PEM" {
		t.Fatalf("got %v, %v", logins, err)
	}
	accesses := chartAccesses{byPath: map[string]bundle.ChartAccess{}}
	for pattern, login := range logins {
		accesses.byPath[pattern] = bundle.ChartAccess{Secret: login.Username}
	}
	for dir, want := range map[string]string{"apps/web": "web", "apps/db": "all", "apps/db/deep": ""} {
		if got := accesses.of(dir).Secret; got != want {
			t.Errorf("%s gets %q, want %q", dir, got, want)
		}
	}
	if _, err := parseLogins([]byte("web: hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
