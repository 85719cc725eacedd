package differential

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

const corpusVariable = "PAWL_CHART_CORPUS"

// corpusCase is the values of an install, and what its upgrade adds to them.
type corpusCase struct{ name, values, change string }

// casesFor changes the pods of a chart, so that its upgrade is a rollout. A
// chart that is not named here must honour the podAnnotations of `helm create`.
func casesFor(chartName string) []corpusCase {
	const annotate = "podAnnotations: {" + changeMark + ": \"true\"}"
	switch chartName {
	case "docker-registry":
		return []corpusCase{{change: annotate}, {name: "-persistent", values: "persistence: {enabled: true}\n", change: annotate}}
	case "ingress-nginx":
		return []corpusCase{{change: "controller: {" + annotate + "}"}}
	case "kube-prometheus-stack":
		return []corpusCase{{change: "prometheusOperator: {" + annotate + "}"}}
	case "traefik":
		return []corpusCase{{change: "deployment: {" + annotate + "}"}}
	}
	return []corpusCase{{change: annotate}}
}

const changeMark = "upgraded"

// TestCorpus is serial, since its charts use fixed cluster-wide names.
func TestCorpus(t *testing.T) {
	folder := os.Getenv(corpusVariable)
	if folder == "" {
		t.Skipf("set %s to a folder of packaged charts to compare Helm and Pawl on them", corpusVariable)
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.tgz"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s is %s, which holds no *.tgz", corpusVariable, folder)
	}
	for _, path := range paths {
		loaded, err := loader.Load(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		packaged := chart{loaded.Name(), loaded.Metadata.Version, path}
		for _, c := range casesFor(packaged.name) {
			t.Run(packaged.name+c.name, func(t *testing.T) { newTrial(t, packaged, c).check() })
		}
	}
}

// trial takes one public chart through its life several times. All use one
// namespace, because charts put its name into checksums and certificates.
type trial struct {
	env              *h.Env
	trace            *trace
	chart            chart
	install, upgrade options
	// before holds the objects that were there first.
	before map[types.UID]bool
}

// life holds the facts after each step.
type life struct{ installed, upgraded, uninstalled facts }

func newTrial(t *testing.T, chart chart, c corpusCase) *trial {
	e := h.New(t)
	archive, err := os.ReadFile(chart.path)
	e.Must(err)
	e.Repo.Add(chart.name, chart.version, archive)
	e.StartController()
	r := &trial{
		env: e, trace: newTrace(e), chart: chart, install: options{values: c.values, deleteData: true},
		upgrade: options{values: c.values + c.change, deleteData: true},
	}
	before := map[types.UID]bool{}
	for _, o := range r.objects(e) {
		before[o.GetUID()] = true
	}
	r.before = before
	t.Cleanup(r.clear)
	return r
}

func (r *trial) check() {
	t := r.env.T.(*testing.T)
	byPawl, byHelm := r.live(pawl{}, pawl{}), r.live(helm4, helm4)
	adoptedFrom3, adoptedFrom4 := r.live(helm3, pawl{}), r.live(helm4, pawl{})

	random := map[string]bool{}
	for _, d := range compare(byHelm.installed, adoptedFrom4.installed) {
		random[anyRevision(d.path)] = true
	}
	t.Logf("%d facts after the upgrade, %d random", len(byHelm.upgraded), len(random))
	agree := func(step string, cli *helmCLI, helm, pawl facts) {
		wantAgreement(t, step, cli, slices.DeleteFunc(compare(helm, pawl), func(d delta) bool {
			return random[anyRevision(d.path)] && d.helm != absent && d.pawl != absent
		}), nil)
	}
	agree("install", helm3, adoptedFrom3.installed, byPawl.installed)
	agree("install", helm4, byHelm.installed, byPawl.installed)
	agree("upgrade", helm4, byHelm.upgraded, byPawl.upgraded)
	agree("uninstall", helm4, byHelm.uninstalled, byPawl.uninstalled)
	agree("upgrade after adoption", helm4, byHelm.upgraded, adoptedFrom4.upgraded)
	agree("uninstall after adoption", helm4, byHelm.uninstalled, adoptedFrom4.uninstalled)
	// What Helm 3 wrote still shows its hand, so only what Pawl has rendered since is comparable.
	agree("upgrade after adoption from Helm 3", helm4, byHelm.upgraded.under("revision 2/"),
		adoptedFrom3.upgraded.under("revision 2/"))

	// Random values are not compared, but one that Helm keeps by lookup must be kept.
	for _, ours := range []life{byPawl, adoptedFrom3, adoptedFrom4} {
		for path := range random {
			if strings.HasPrefix(path, "live Secret ") && byHelm.keeps(path) != ours.keeps(path) {
				t.Errorf("%s outlasts the upgrade: %t with Helm, %t with Pawl", path, byHelm.keeps(path), ours.keeps(path))
			}
		}
	}
}

func (l life) keeps(path string) bool { return l.installed[path] == l.upgraded[path] }

var revisionNumber = regexp.MustCompile(`^revision \d+`)

func anyRevision(path string) string { return revisionNumber.ReplaceAllString(path, "revision") }

func (f facts) under(prefix string) facts {
	part := maps.Clone(f)
	maps.DeleteFunc(part, func(path, _ string) bool { return !strings.HasPrefix(path, prefix) })
	return part
}

// live has first install the chart, and then has second take it over, upgrade it and uninstall it.
func (r *trial) live(first, second installer) (l life) {
	e := r.env
	after := func(outcome error, history string) facts {
		e.Must(outcome)
		f := observe(e, r.trace, r.objects, nil)
		h.Want(e, "history", f["history"], history)
		return f
	}
	l.installed = after(first.deploy(e, r.chart, r.install), "1 deployed")
	if first != second {
		adopted := after(second.deploy(e, r.chart, r.install), "1 deployed")
		h.Want(e, "what adoption ran", adopted["starts"]+adopted["order"], "")
		if changed := compare(l.installed.under("live "), adopted.under("live ")); len(changed) > 0 {
			e.T.Errorf("adoption changed %s", changed[0])
		}
	}
	l.upgraded = after(second.deploy(e, r.chart, r.upgrade), "1 superseded, 2 deployed")
	if !slices.ContainsFunc(slices.Collect(maps.Keys(l.upgraded)), func(path string) bool {
		return matches("live */annotations/"+changeMark, path)
	}) {
		e.T.Errorf("the upgrade changed no pod; add this chart to casesFor")
	}
	l.uninstalled = after(second.uninstall(e), "")
	for _, left := range r.objects(e) {
		if !keptByPolicy(left) {
			e.T.Errorf("the uninstall left %s", nameOf(left))
		}
	}
	r.clear()
	return l
}

// keptByPolicy is true of hooks, of what asks to be kept, and of crds/, whose objects belong to no release.
func keptByPolicy(o object) bool {
	notes := o.GetAnnotations()
	return notes["helm.sh/hook"] != "" || notes["helm.sh/resource-policy"] == "keep" ||
		(o.GetKind() == "CustomResourceDefinition" && notes["meta.helm.sh/release-name"] == "")
}

// madeByKubernetes are the resources whose objects appear without an owner reference, and Pawl's own.
var madeByKubernetes = []string{"events", "endpoints", "ipaddresses", "leases", "persistentvolumes", "releases"}

// objects returns the objects of any kind, anywhere in the cluster, that have appeared during the trial.
func (r *trial) objects(e *h.Env) (objects []object) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(quietConfig()).ServerPreferredResources()
	// An APIService with no pod behind it fails discovery, and holds no objects.
	if !discovery.IsGroupDiscoveryFailedError(err) {
		e.Must(err)
	}
	resources, err := discovery.GroupVersionResources(
		discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served))
	e.Must(err)
	maps.DeleteFunc(resources, func(resource schema.GroupVersionResource, _ struct{}) bool {
		return slices.Contains(madeByKubernetes, resource.Resource)
	})
	for resource := range resources {
		objects = append(objects, list(e, resource, metav1.NamespaceAll)...)
	}
	return slices.DeleteFunc(objects, func(o object) bool {
		// The API server registers an APIService for each group of a CRD.
		return r.before[o.GetUID()] || o.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] != ""
	})
}

// clear deletes what an uninstall rightly leaves, or a failed trial wrongly.
func (r *trial) clear() {
	r.env.Eventually("the chart's leftovers to go", func() bool {
		left := r.objects(r.env)
		for _, o := range left {
			err := h.Client.Delete(context.Background(), &o, client.PropagationPolicy(metav1.DeletePropagationBackground))
			if !apierrors.IsNotFound(err) {
				r.env.Must(err)
			}
		}
		return len(left) == 0
	})
}
