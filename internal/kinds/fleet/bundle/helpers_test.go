package bundle

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/values"
)

const (
	commit    = "0123456789abcdef0123456789abcdef01234567"
	namespace = "fleet-default"
	object    = "kind: ConfigMap\n"
	chartFile = "name: web\n"
)

// files maps paths to content. Content that starts with "-> " is a symlink's target.
type files map[string]string

func (f files) fs() fs.FS {
	tree := fstest.MapFS{}
	for name, text := range f {
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			tree[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		} else {
			tree[name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return tree
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fromYAML[T any](text string) T {
	var value T
	err := yaml.UnmarshalStrict([]byte(text), &value)
	return must(value, err)
}

// gitRepo is named shop, and targets every cluster unless spec says otherwise.
func gitRepo(spec string) *fleetv1.GitRepo {
	repo := &fleetv1.GitRepo{
		ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: namespace}, Spec: fromYAML[fleetv1.GitRepoSpec](spec),
	}
	repo.Spec.Repo = "https://git.example.com/shop.git"
	if repo.Spec.Targets == nil {
		repo.Spec.Targets = []fleetv1.GitTarget{{ClusterSelector: &metav1.LabelSelector{}}}
	}
	return repo
}

func cluster(name, labelList string) fleetv1.Cluster {
	return fleetv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: namespace, Labels: must(labels.ConvertSelectorToLabelsMap(labelList)),
		},
	}
}

func group(name, labelList, selector string) fleetv1.ClusterGroup {
	return fleetv1.ClusterGroup{
		ObjectMeta: cluster(name, labelList).ObjectMeta, Spec: fromYAML[fleetv1.ClusterGroupSpec](selector),
	}
}

// input has the clusters dev, prod-eu and prod-us.
func input(spec string) Input {
	return Input{Repo: gitRepo(spec), Commit: commit, Clusters: []fleetv1.Cluster{
		cluster("dev", "env=dev"), cluster("prod-eu", "env=prod,region=eu"), cluster("prod-us", "env=prod,region=us"),
	}}
}

// readOne reads the bundle in the folder web, which holds fleet.yaml, one object and more.
func readOne(t testing.TB, config string, more files) Bundle {
	t.Helper()
	all := files{"web/fleet.yaml": config, "web/object.yaml": object}
	for name, text := range more {
		all[strings.TrimPrefix("web/"+name, "web/../")] = text
	}
	bundles, err := Discover(all.fs(), gitRepo("paths: [web]"))
	if err != nil || len(bundles) != 1 {
		t.Fatalf("found %d bundles: %v", len(bundles), err)
	}
	return bundles[0]
}

func translate(t testing.TB, config string, more files, in Input) (*v1alpha1.ReleaseSet, []Problem) {
	t.Helper()
	bundle := readOne(t, config, more)
	set, warnings, err := Translate(bundle, in)
	if err != nil {
		t.Fatal(err)
	}
	return set, slices.Concat(bundle.Warnings, warnings)
}

func listedIn(matches []v1alpha1.ClusterMatch) []string {
	var all []string
	for _, match := range matches {
		all = append(all, match.Names...)
	}
	return all
}

// outcome is what a set declares for one cluster, before templating.
type outcome struct {
	v1alpha1.ReleaseSpec
	Merged    values.Values               `json:"merged"`
	Templated bool                        `json:"templated"`
	Templates map[string]string           `json:"templates"`
	Account   *v1alpha1.ServiceAccountRef `json:"account"`
}

// on applies a set's overrides as its API describes.
func on(set *v1alpha1.ReleaseSet, cluster string) outcome {
	spec := must(json.Marshal(set.Spec.Template.Spec))
	result := outcome{
		Merged:    must(values.Parse([]byte(set.Spec.Template.Spec.ValuesYAML))),
		Templated: set.Spec.Templating.Enabled != nil && *set.Spec.Templating.Enabled,
		Templates: set.Spec.Templating.Values,
	}
	for _, override := range set.Spec.Overrides {
		if !slices.Contains(listedIn(override.Clusters), cluster) {
			continue
		}
		result.Merged = values.Merge(result.Merged, must(values.Parse([]byte(override.ValuesYAML))))
		result.Templates = overlaid(result.Templates, override.Templating.Values)
		if override.Spec != nil {
			spec = must(jsonpatch.MergePatch(spec, override.Spec.Raw))
		}
		if override.Templating.Enabled != nil {
			result.Templated = *override.Templating.Enabled
		}
		if override.RemoteServiceAccount != nil {
			result.Account = override.RemoteServiceAccount
		}
	}
	result.ReleaseSpec = fromYAML[v1alpha1.ReleaseSpec](string(spec))
	return result
}

// hasFields compares the top-level fields that want names, where null stands for an absent one.
func hasFields(t *testing.T, got any, want string) {
	t.Helper()
	all := fromYAML[map[string]any](string(must(json.Marshal(got))))
	for key, value := range fromYAML[map[string]any](want) {
		if diff := cmp.Diff(value, all[key]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", key, diff)
		}
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// warnsOnce expects no warning if want is empty.
func warnsOnce(t *testing.T, warnings []Problem, want string) {
	t.Helper()
	if want == "" && len(warnings) > 0 || want != "" && (len(warnings) != 1 || !strings.Contains(warnings[0].Error(), want)) {
		t.Errorf("got warnings %v, want %q", warnings, want)
	}
}
