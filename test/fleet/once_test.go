package fleet_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	"pawl.dev/pawl/test/internal/harness"
)

// In Fleet's issue 2869, one change gives two upgrades, and the Job of the first then shows as missing.
func TestEachChangeIsOneRevisionAndOneJob(t *testing.T) {
	w := newWorld(t)
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("PAWL_FLEET_ROUNDS"), "9"))
	w.Must(err)
	sites := []site{w.local("env: test"), w.edge(0, "env: test", ""), w.edge(1, "env: test", "")}
	version := func(round int) files {
		return chart("app", fmt.Sprintf("correctDrift: {enabled: true}\nhelm: {waitForJobs: true, values: {value: r%d}}", round),
			harness.ConfigMap("app"), harness.Job("migrate-{{ .Release.Revision }}", nil))
	}
	complaints := watchForDrift(w)
	commit := w.commit(version(0))
	controller := w.start()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 3)

	random := rand.New(rand.NewPCG(2869, 1))
	jobs := []string{"migrate-1"}
	for round := 1; round <= rounds; round++ {
		// A commit, a forced sync, or both. With both, the controller is down, or it could rightly see two changes.
		kind := round % 3
		if kind == 0 {
			controller.Kill()
		}
		if kind != 2 {
			commit = w.commit(version(round))
		}
		if kind != 1 {
			apps.edit(fmt.Sprint("forceSyncGeneration: ", round))
		}
		if kind == 0 {
			controller = w.start()
		} else if round%2 == 1 || round%4 == 0 {
			// The kill comes somewhere between the new pin and the end of the upgrade.
			w.Eventually("the pin", func() bool {
				repo := apps.get()
				pin := repo.Annotations["pawl.dev/pin"]
				return strings.Contains(pin, commit) && strings.Contains(pin, fmt.Sprintf(`"generation":%d`, repo.Generation))
			})
			clock.Elapse(time.Duration(random.IntN(700)) * time.Millisecond)
			controller.Kill()
			controller = w.start()
		}
		apps.awaitReady(commit, 3)
		jobs = append(jobs, fmt.Sprint("migrate-", round+1))
		for _, s := range sites {
			s.wantRevision("apps-app", round+1)
			var started []string
			for _, start := range s.cluster.Node.Starts(w.Namespace) {
				started = append(started, start.Owner)
			}
			harness.Want(w.Env, "Jobs on "+s.name, strings.Join(started, " "), strings.Join(jobs, " "))
		}
	}
	harness.Want(w.Env, "reports of drift", complaints(), "")
}

// watchForDrift follows every status of the test's GitRepos and Releases until the returned function is called.
func watchForDrift(w *world) (complaints func() string) {
	ctx, cancel := context.WithCancel(context.Background())
	w.T.Cleanup(cancel)
	var mutex sync.Mutex
	var found []string
	var watchers sync.WaitGroup
	for _, list := range []client.ObjectList{&fleetv1.GitRepoList{}, &v1alpha1.ReleaseList{}} {
		watch, err := harness.Client.Watch(ctx, list, client.InNamespace(w.Namespace))
		w.Must(err)
		watchers.Go(func() {
			complain := func(format string, args ...any) {
				mutex.Lock()
				defer mutex.Unlock()
				found = append(found, fmt.Sprintf(format, args...))
			}
			for event := range watch.ResultChan() {
				switch object := event.Object.(type) {
				case *fleetv1.GitRepo:
					if sum := object.Status.Summary; sum.Modified > 0 || strings.Contains(fmt.Sprint(sum), "missing") {
						complain("GitRepo: %+v", sum)
					}
				case *v1alpha1.Release:
					if meta.IsStatusConditionTrue(object.Status.Conditions, v1alpha1.ConditionDrifted) ||
						strings.Contains(fmt.Sprint(object.Status), "missing") {
						complain("Release %s: %+v", object.Name, object.Status)
					}
				}
			}
			if ctx.Err() == nil {
				complain("the watch of %T ended early", list)
			}
		})
	}
	return func() string {
		cancel()
		watchers.Wait()
		return strings.Join(found, "\n")
	}
}

// startBehindProxy starts a controller whose requests the test can see and delay.
func (w *world) startBehindProxy() (*faultproxy.Proxy, *harness.Controller) {
	w.T.Helper()
	proxy, flag := w.Proxy()
	return proxy, w.start(flag)
}

func TestStaleReplicaCannotGoBack(t *testing.T) {
	for _, resource := range []string{"gitrepos", "releasesets"} {
		t.Run(resource, func(t *testing.T) {
			w := newWorld(t)
			local := w.local("")
			proxy, stale := w.startBehindProxy()
			first := w.commit(plain("web", "one"))
			apps := w.gitRepo("apps", "")
			apps.awaitReady(first, 1)

			// Its write for the second commit stays in flight while another replica deploys the third.
			held, deliver, delivered := make(chan struct{}), make(chan struct{}), make(chan struct{})
			var once sync.Once
			proxy.SetPolicy(func(r faultproxy.Request) (fault faultproxy.Fault) {
				if r.IsWrite() && r.Resource == resource && r.Subresource == "" {
					fault = faultproxy.Drop()
					once.Do(func() { fault = faultproxy.LateThen(deliver, func() { close(delivered) }); close(held) })
				}
				return fault
			})
			w.commit(plain("web", "two"))
			await(w, "the write for the second commit", held)
			stale.Kill()
			third := w.commit(plain("web", "three"))
			current := w.start()
			apps.awaitReady(third, 1)
			current.Kill()
			close(deliver)
			await(w, "the late write", delivered)

			w.WantText(apps.get().Annotations["pawl.dev/pin"], third)
			harness.Want(w.Env, "the set's commit",
				harness.Read[v1alpha1.ReleaseSet](w.Env, "apps-web").Spec.Template.Spec.Chart.Git.Ref.Commit, third)
			local.wantData("web", "v=three")
		})
	}
}

// The label reaches templates through the pawl.dev Cluster, and the choice of customization through the set.
// Either may be written first.
func TestOneChangeOfLabelIsOneRevision(t *testing.T) {
	w := newWorld(t)
	local := w.local("env: first")
	commit := w.commit(chart("web", `helm: {values: {env: "${ .ClusterLabels.env }", size: small}}
targetCustomizations: [{clusterSelector: {matchLabels: {env: second}}, helm: {values: {size: large}}}]`,
		harness.Files{"map.yaml": configMap("web", "env: {{ .Values.env }}, size: {{ .Values.size }} ")}))
	proxy, _ := w.startBehindProxy()
	apps := w.gitRepo("apps", "")
	apps.awaitReady(commit, 1)
	for i, step := range []struct{ late, env, want string }{
		{"releasesets", "second", "env=second size=large"}, {"clusters", "third", "env=third size=small"},
	} {
		deliver := make(chan struct{})
		proxy.SetPolicy(func(r faultproxy.Request) faultproxy.Fault {
			if r.IsWrite() && r.Resource == step.late && r.Subresource == "" {
				return faultproxy.Hold(deliver)
			}
			return nil
		})
		w.Patch(&fleetv1.Cluster{ObjectMeta: w.Meta("local")}, `{"metadata":{"labels":{"env":"`+step.env+`"}}}`)
		waited := harness.Poll(func() bool {
			return strings.Contains(fmt.Sprint(harness.Read[v1alpha1.ReleaseSet](w.Env, "apps-web").Status.Lagging),
				"the Cluster has changed")
		})
		close(deliver)
		harness.Want(w.Env, "the set waited for the write of "+step.late, waited, true)
		local.awaitData("web", step.want)
		apps.awaitReady(commit, 1)
		local.wantRevision("apps-web", i+2)
	}
}

func await(w *world, what string, done <-chan struct{}) {
	w.T.Helper()
	select {
	case <-done:
	case <-time.After(harness.Patience):
		w.T.Fatalf("gave up waiting for %s", what)
	}
}

func TestIdleAndRestartedControllersWriteNothing(t *testing.T) {
	w := newWorld(t)
	w.local("env: test")
	w.declare("ClusterGroup", "default", "", "selector: {}")
	commit := w.commit(plain("web", "one"))
	first := w.start()
	w.gitRepo("apps", "deleteNamespace: true").awaitReady(commit, 1)
	w.Eventually("the other statuses", func() bool {
		return harness.Read[fleetv1.ClusterGroup](w.Env, "default").Status.Summary.Ready == 1 &&
			harness.Read[v1alpha1.Cluster](w.Env, "local").Status.Ready == 1
	})
	harness.Want(w.Env, "fetches of one commit", w.git.Fetches(), 1)
	first.Kill()

	proxy, _ := w.startBehindProxy()
	w.Eventually("the scan", func() bool { return w.git.Fetches() > 1 })
	listings := w.git.Listings()
	w.Eventually("some polls", func() bool { return w.git.Listings() >= listings+3 })
	for _, request := range proxy.Requests() {
		if request.IsWrite() && request.Namespace == w.Namespace {
			t.Errorf("wrote %s", request)
		}
		// Each change to a Cluster or a set brings such a pass, so live lists here would be quadratic.
		if request.Verb == "list" && request.Group == fleetv1.GroupVersion.Group && request.Namespace == w.Namespace {
			t.Errorf("a pass with nothing to write read past the cache: %s", request)
		}
	}
	harness.Want(w.Env, "fetches after a restart", w.git.Fetches(), 2)
}
