package releaseset

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/kinds/generator"
)

func TestMain(m *testing.M) {
	render.ServeIfChild()
	os.Exit(m.Run())
}

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// viewOf makes the set web, which chooses every Cluster unless spec says otherwise.
func viewOf(t testing.TB, spec string, clusters ...string) *view {
	t.Helper()
	v := &view{releases: map[string]*v1alpha1.Release{}, set: &v1alpha1.ReleaseSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "web", UID: "web", Generation: 1},
		Spec:       *decode[v1alpha1.ReleaseSetSpec](t, spec),
	}}
	if v.set.Spec.Clusters == nil {
		v.set.Spec.Clusters = []v1alpha1.ClusterMatch{{Selector: &metav1.LabelSelector{}}}
	}
	for _, text := range clusters {
		cluster := decode[v1alpha1.Cluster](t, text)
		cluster.Namespace = "apps"
		v.clusters = append(v.clusters, *cluster)
	}
	return v
}

func newMemory(t testing.TB) *memory {
	pool := render.NewPool(render.Options{MemoryBytes: 256 << 20})
	t.Cleanup(pool.Close)
	return &memory{shared: generator.Shared{Renderer: pool}}
}

const edge = `{metadata: {name: edge, labels: {env: prod, b: "2", a: "1"}, annotations: {owner: ops}},
    spec: {values: {account: 123456789012, zones: [x, z]}}}`

func TestValues(t *testing.T) {
	m := newMemory(t)
	templated := func(values string) string {
		return "templating: {enabled: true}\ntemplate:\n  spec:\n    values:\n      " + values
	}
	for _, c := range []struct{ name, spec, want, wantError string }{
		{name: "overrides merge deeply, in order, and keep nulls", want: `{"a":{"w":1,"x":3,"y":null},"list":[2]}`, spec: `
template: {spec: {valuesYAML: "\uFEFF# Saved on Windows.\r\na: {w: 0, x: 1}\r\n---\r\nlist: [0, 1]\r\n",
    values: {a: {w: 1, "y": 2}}}}
overrides:
  - {clusters: [{selector: {matchLabels: {env: prod}}}], values: {a: {x: 2}, list: [2]}}
  - {clusters: [{names: [edge], selector: {matchLabels: {env: test}}}], values: {both: needed}}
  - {clusters: [{names: [other]}, {names: [edge]}], valuesYAML: "a: {x: 3, 'y': null}", final: true}
  - {clusters: [{names: [edge]}], exclude: true}`},
		{name: "templating is off by default",
			spec: `{templating: {values: {b: "1"}}, template: {spec: {values: {a: "${HOME}"}}}}`,
			want: `{"a":"${HOME}"}`},
		{name: "variables",
			spec: templated(`a: ${ .ClusterName }.${ .ClusterNamespace }.${ .ClusterLabels.env }` +
				`.${ .ClusterAnnotations.owner }.${ .ClusterValues.account }`),
			want: `{"a":"edge.apps.prod.ops.123456789012"}`},
		{name: "keys and types",
			spec: templated(`{"${ .ClusterName }": "${ .ClusterValues.zones | toJson }", b: "${ .ClusterLabels.a }", ` +
				`c: "${ .ClusterLabels.a | quote }", d: null, e: "{{ .X }}"}`),
			want: `{"b":1,"c":"1","d":null,"e":"{{ .X }}","edge":["x","z"]}`},
		{name: "a default and a literal", spec: templated(`a: ${ get .ClusterLabels "zone" | default "none" }-${ "${" }HOME}`),
			want: `{"a":"none-${HOME}"}`},
		{name: "keys are sorted", spec: templated(`a: ${ keys .ClusterLabels | join "-" }/${ values .ClusterLabels | join "-" }`),
			want: `{"a":"a-b-env/1-2-prod"}`},
		{name: "a key's template replaces its value", want: `{"kept":"edge","zones":{"x":0,"z":1}}`, spec: `
template: {spec: {values: {zones: {old: true}}}}
templating: {values: {kept: "${ .ClusterName }", zones: "none"}}
overrides:
  - clusters: [{names: [edge]}]
    templating: {enabled: true, values: {zones: "${ range $i, $zone := .ClusterValues.zones }\n${ $zone }: ${ $i }${ end }"}}`},
		{name: "an override turns it off",
			spec: templated(`a: ${ .Nothing }`) + "\noverrides: [{clusters: [{names: [edge]}], templating: {enabled: false}}]",
			want: `{"a":"${ .Nothing }"}`},
		{name: "a missing key", spec: templated(`a: ${ .ClusterLabels.zone }`), wantError: `no entry for key "zone"`},
		{name: "chance", spec: templated(`a: ${ randAlphaNum 8 }`), wantError: "cannot depend on"},
		{name: "the clock", spec: templated(`a: ${ now }`), wantError: "cannot depend on"},
		{name: "the environment", spec: templated(`a: ${ env "HOME" }`), wantError: "cannot depend on"},
		{name: "DNS", spec: templated(`a: ${ getHostByName "localhost" }`), wantError: "cannot depend on"},
		{name: "lookup", spec: templated(`a: ${ lookup "v1" "Secret" "" "" }`), wantError: `"lookup" not defined`},
		{name: "too much output", spec: templated(`a: ${ range 9999999 }x${ end }`), wantError: "larger than 1 MiB"},
		{name: "too much memory", spec: templated(`a: ${ repeat 400000000 "x" | len }`), wantError: "memory"},
		{name: "output that is not YAML", spec: templated(`a: ${ "[" }`), wantError: "cannot be read after templating"},
		{name: "bad values", spec: `overrides: [{name: prod, clusters: [{names: [edge]}], valuesYAML: "a: ["}]`,
			wantError: "spec.overrides[0].valuesYAML: invalid YAML"},
		{name: "a misspelt field", spec: `overrides: [{clusters: [{names: [edge]}], spec: {timeOut: 1m}}]`,
			wantError: `unknown field "timeOut"`},
		{name: "another cluster's credentials",
			spec:      `overrides: [{clusters: [{names: [edge]}], spec: {kubeConfig: {secretRef: {name: x}}}}]`,
			wantError: "cannot hold kubeConfig"},
		{name: "an account that cannot apply", spec: `template: {remoteServiceAccount: {namespace: a, name: b}}`,
			wantError: "set serviceAccountName"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m.drafter = nil
			got := m.snapshot(t.Context(), viewOf(t, c.spec, edge)).targets[0]
			if string(got.values) != c.want || got.broken != (c.wantError != "") ||
				(got.err != nil && !strings.Contains(got.err.Error(), c.wantError)) {
				t.Errorf("got %s, %v; want %s%s", got.values, got.err, c.want, c.wantError)
			}
		})
	}
}

func TestAClusterThatWasNotRenderedInTimeIsLeftToTheNextPass(t *testing.T) {
	v := viewOf(t, "templating: {enabled: true}", edge)
	d, err := newDrafter(v.set, newMemory(t).shared)
	if err != nil {
		t.Fatal(err)
	}
	late := d.draftAll(t.Context(), v.clusters, time.Time{})["edge"]
	inTime := d.draftAll(t.Context(), v.clusters, time.Now().Add(time.Hour))["edge"]
	again := d.draftAll(t.Context(), v.clusters, time.Time{})["edge"]
	if late.err == nil || inTime.err != nil || again != inTime {
		t.Errorf("got %v, then %v, then %v", late.err, inTime.err, again.err)
	}
}

func TestHealth(t *testing.T) {
	report := func(generation int, status, reason string, revision int) string {
		return fmt.Sprintf("{revision: %d, conditions: [{type: Ready, status: %q, reason: %s, observedGeneration: %d}, "+
			"{type: Reconciling, status: 'True'}]}", revision, status, reason, generation)
	}
	for status, want := range map[string]health{
		"{}":                                        unsure,
		report(2, "True", "Deployed", 1):            ready,
		report(1, "True", "Deployed", 1):            unsure,
		report(2, "Unknown", "Preparing", 1):        unsure,
		report(2, "Unknown", "Preparing", 0):        progressing,
		report(2, "Unknown", "Upgrading", 2):        progressing,
		report(2, "False", "KindMissing", 1):        failed,
		report(2, "False", "ClusterUnavailable", 1): unsure,
		report(1, "False", "ClusterUnreachable", 1): unreachable,
		report(2, "False", "KubeConfigMissing", 0):  failed,
	} {
		if got, _ := healthOf(decode[v1alpha1.Release](t, "{metadata: {generation: 2}, status: "+status+"}")); got != want {
			t.Errorf("%s: got %d, want %d", status, got, want)
		}
	}
}

func TestNothingIsWrittenWhileARefreshIsUnanswered(t *testing.T) {
	f := follower{origin: &origin{}, chosen: pin{"s", 1, "a"}, answeredAt: time.Now(), answeredFor: "first", refresh: "second"}
	_, pending := f.pinToWrite()
	f.answeredFor = f.refresh
	if _, err := f.pinToWrite(); pending == nil || err != nil {
		t.Errorf("got %v before the answer, and %v after", pending, err)
	}
}

func TestReleaseNamesDoNotCollide(t *testing.T) {
	if a, b := ReleaseName("a", "b.c"), ReleaseName("a.b", "c"); a != "a.b.c" || a == b {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestBuild(t *testing.T) {
	v := viewOf(t, `
template:
  metadata: {labels: {shard: other, tier: web}, annotations: {pawl.dev/force: "1"}}
  remoteServiceAccount: {namespace: apps, name: deployer}
  spec: {test: true, dependsOn: [{name: db}, {selector: {matchLabels: {tier: base}}}]}
overrides: [{clusters: [{names: [edge]}], spec: {test: null, targetNamespace: edge}}]`,
		`{metadata: {name: edge}, spec: {kubeConfig: {secretRef: {name: key}}}}`)
	v.set.Labels = map[string]string{"shard": "own", applySetLabel: "x"}
	existing := decode[v1alpha1.Release](t,
		`metadata: {generation: 4, annotations: {pawl.dev/inventory: kept, old: x, pawl.dev/set-annotations: old}}`)
	wanted := newMemory(t).snapshot(t.Context(), v).targets[0].wanted
	got := wanted.build(v.set, existing)
	want := decode[v1alpha1.Release](t, `
metadata:
  generation: 4
  labels: {shard: own, tier: web, pawl.dev/release-set: web, pawl.dev/cluster: edge}
  annotations: {pawl.dev/inventory: kept, pawl.dev/force: "1", pawl.dev/set-annotations: pawl.dev/force,
    pawl.dev/set-generation: "5", pawl.dev/set-digest: "`+string(wanted.digest)+`"}
spec:
  releaseName: web
  targetNamespace: edge
  kubeConfig: {secretRef: {name: key}, serviceAccount: {namespace: apps, name: deployer}}
  dependsOn: [{name: db.edge}, {selector: {matchLabels: {tier: base, pawl.dev/cluster: edge}}}]
  values: {}
  valuesYAML: "# Generation 5, written by ReleaseSet web. Make changes there.\n"`)
	if digestOf(got) != digestOf(want) {
		text, _ := yaml.Marshal(got)
		t.Errorf("got:\n%s", text)
	}
}

// BenchmarkPass measures a look at a set whose every cluster has an override and a Release, first when the set has changed,
// then when it has not.
func BenchmarkPass(b *testing.B) {
	for _, size := range []int{100, 1000} {
		v, m := viewOf(b, "template: {spec: {values: {a: 1}}}"), newMemory(b)
		for i := range size {
			name := fmt.Sprint("cluster-", i)
			v.clusters = append(v.clusters, v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
			v.set.Spec.Overrides = append(v.set.Spec.Overrides, v1alpha1.Override{
				Clusters: []v1alpha1.ClusterMatch{{Names: []string{name}}}, ValuesYAML: "name: " + name,
			})
		}
		for _, t := range m.snapshot(context.Background(), v).writes() {
			release := t.build(v.set, nil)
			release.Generation, v.releases[release.Name] = 1, release
		}
		for _, changed := range []bool{true, false} {
			b.Run(fmt.Sprintf("clusters=%d/changed=%v", size, changed), func(b *testing.B) {
				for b.Loop() {
					if changed {
						m.drafter = nil
					}
					if updated := m.snapshot(b.Context(), v).status().Updated; int(updated) != size {
						b.Fatal(updated)
					}
				}
			})
		}
	}
}
