package faults

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

// secondLabel has a batch's second replica serve a Release too.
const secondLabel = "test.pawl.dev/second-replica"

// point is one fault at one write. With no kind, it is the run that discovers a scenario's writes.
type point struct {
	scenario *scenario
	kind     *kind
	write    write
	// crds gives the chart a templated CRD and a crds/ folder, which double the cost of a point.
	crds bool
}

func (p point) String() string {
	if p.kind == nil {
		return fmt.Sprint(p.scenario.name, ":crds=", p.crds)
	}
	return p.scenario.name + ":" + p.kind.name + ":" + p.write.String()
}

// batch is a number of points that share their controllers, since a process costs more than a release.
type batch struct {
	*stage
	shard string
	proxy *faultproxy.Proxy
	// first goes through the proxy. second is its successor after a crash, or else the other replica.
	first  *h.Controller
	second atomic.Pointer[h.Controller]
	// arrivals counts the trials that are not ready for the crash yet.
	arrivals          sync.WaitGroup
	killed, restarted chan struct{}
}

// result is what became of a point.
type result struct {
	point
	fired, passed bool
	writes        []write
}

var batches atomic.Int32

// runBatch tries points at once, each in its own namespace. Either all of them crash, or none does.
// It calls ended as each of them ends.
func (s *stage) runBatch(t *testing.T, points []point, ended func()) []result {
	b := &batch{stage: s, shard: fmt.Sprint("batch", batches.Add(1)), killed: make(chan struct{}), restarted: make(chan struct{})}
	results := make([]result, len(points))
	t.Run(b.shard, func(t *testing.T) {
		traps := map[string]*trap{}
		namespace := func(i int) string { return fmt.Sprint(b.shard, "-", i) }
		for i, p := range points {
			traps[namespace(i)] = &trap{namespace: namespace(i), target: p.write}
		}
		e := controllersEnv(t, b.shard)
		t.Cleanup(func() { tidy(e, maps.Keys(traps)) }) // After the controllers' end, or they would react to it.
		flags := []string{
			"--trusted-namespaces=" + strings.Join(slices.Collect(maps.Keys(traps)), ","), "--compat=" + s.api.compat,
			fmt.Sprint("--workers=", 2*len(points)), // A trap holds a worker for each of a rename's Releases.
		}
		var throughProxy string
		b.proxy, throughProxy = e.Proxy()
		b.proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
			if trap := traps[namespaceOf(request)]; trap != nil {
				return trap.intercept(request)
			}
			return nil
		})
		b.first = e.StartController(append(flags, throughProxy)...)
		crashes := points[0].kind != nil && points[0].kind.crashes
		if !crashes && points[0].kind != nil {
			b.second.Store(e.StartController(append(flags, "--shard-selector="+h.ShardLabel+"="+b.shard+","+secondLabel)...))
		}

		var trials sync.WaitGroup
		defer trials.Wait()
		b.arrivals.Add(len(points))
		for i, p := range points {
			trial := &trial{result: &results[i], batch: b, trap: traps[namespace(i)], arrive: sync.OnceFunc(b.arrivals.Done)}
			trial.point = p
			trials.Go(func() {
				defer ended()
				defer trial.arrive()
				t.Run(p.String(), trial.run)
			})
		}
		defer close(b.restarted)
		if b.arrivals.Wait(); crashes {
			b.first.Kill()
			close(b.killed)
			ctx, cancel := context.WithTimeout(t.Context(), longestWait)
			defer cancel()
			e.Must(b.proxy.Drain(ctx))
			b.second.Store(e.StartController(flags...))
		}
	})
	return results
}

// tidy deletes what would slow later batches down: Kubernetes revisits every claim and volume each
// second, and each new controller lists the Secrets. Deleting a namespace would cost more than its test.
func tidy(e *h.Env, namespaces iter.Seq[string]) {
	for namespace := range namespaces {
		for _, kind := range []client.Object{&corev1.Secret{}, &corev1.PersistentVolumeClaim{}} {
			e.Must(h.Client.DeleteAllOf(context.Background(), kind, client.InNamespace(namespace)))
		}
		e.Must(h.Client.DeleteAllOf(context.Background(), &corev1.Secret{}, client.InNamespace(namespace+observer.StorageSuffix)))
	}
}

// controllersEnv is for the controllers that the releases of a shard share. They trade memory for time.
func controllersEnv(t *testing.T, shard string) *h.Env {
	return &h.Env{T: unlogged{t}, Namespace: shard, Variables: []string{"GOGC=400"}}
}

// unlogged keeps the harness from printing a shared controller's log. Each failure prints its own part.
type unlogged struct{ testing.TB }

func (unlogged) Logf(string, ...any) {}

// trial is one point while it runs.
type trial struct {
	*app
	*result
	batch *batch
	trap  *trap
	// arrive tells the batch that its controller may be killed.
	arrive func()
}

func (t *trial) run(test *testing.T) {
	t.app = t.batch.newApp(test, t.trap.namespace, t.batch.shard, t.archive(test))
	t.adopts = t.scenario.adopts
	defer t.discard()
	defer t.explainFailure()
	begin := t.scenario.prepare(t)
	t.await("the controller to rest", t.trap.idle)
	then := t.wantOutcome
	t.trap.update(func() {
		if t.trap.armed, t.trap.note = true, t.Note; t.kind != nil {
			then = t.kind.set(t)
		}
	})
	begin()
	t.await("the fault or the end", func() bool {
		return t.trap.hasSprung() || (t.concluded() && t.History() == t.scenario.history && t.trap.idle())
	})
	if !t.trap.hasSprung() {
		t.writes = t.trap.disarm()
	}
	if t.fired = t.trap.hasSprung(); !t.fired {
		t.wantPromisesKept()
		t.passed = true
		return
	}
	then()
	t.awaitConcluded()
	// Even if the fault struck the last write, a controller must now look at the release again.
	t.wipeStatus()
	t.await("the controller to rest", t.trap.idle)
	t.wantPromisesKept()
	if t.batch.rank(t.point)%helmSample == 0 {
		t.wantHelmToRead()
	}
	t.passed = true
}

func (t *trial) archive(test *testing.T) []byte {
	files := observer.Chart()
	if t.crds {
		crd := h.CRD(t.trap.namespace+".test.pawl.dev", "v1")
		files["crds/gadgets.yaml"] = strings.NewReplacer("Widget", "Gadget", "plural: widgets", "plural: gadgets",
			"{name: widgets", "{labels: {"+observer.NamespaceLabel+": "+t.trap.namespace+"}, name: gadgets").Replace(crd)
	}
	if imitate := t.batch.api.imitate; imitate != nil && t.scenario.adopts {
		imitate(files, t.trap.namespace)
	}
	return sourcetest.Archive(test, files)
}

// wantOutcome waits for the scenario's operation to end as it does without a fault.
func (t *trial) wantOutcome() {
	t.T.Helper()
	t.await(fmt.Sprintf("the history %q", t.scenario.history), func() bool {
		return t.concluded() && t.History() == t.scenario.history
	})
}

func (t *trial) callSecondReplica() {
	t.Note("a second replica takes over")
	t.template.Labels[secondLabel] = "true"
	for _, declaration := range []*unstructured.Unstructured{t.release, t.former} { // The new one must be seen first.
		if declaration != nil {
			patch := client.MergeFrom(declaration.DeepCopy())
			declaration.SetLabels(t.template.Labels)
			t.Must(client.IgnoreNotFound(h.Client.Patch(t.T.Context(), declaration, patch)))
		}
	}
}

// changeLater upgrades the release, or installs another of its name. The hooks have the names that a stale write aims at.
func (t *trial) changeLater() {
	later := t.plain("later")
	later.Hooks = t.write.resource == "jobs" || t.write.resource == "pods" || t.write.name == "scratch"
	if t.scenario.uninstalls() {
		t.create(later)
	} else {
		t.edit(later)
	}
}

// deleteLater leaves a stale write nothing to land on. After an uninstall, that takes a whole further life.
func (t *trial) deleteLater() {
	if t.scenario.uninstalls() {
		later := t.plain("later")
		later.UndoHooks = true
		t.install(later)
	}
	t.remove()
}

// editWhileDown leaves out the hooks, so that the next operation does not clean up by chance after the one that it cuts short.
func (t *trial) editWhileDown() {
	if !t.scenario.uninstalls() {
		t.edit(t.plain("later"))
	}
}

func (t *trial) explainFailure() {
	if !t.T.Failed() {
		return
	}
	logs := "log of the first controller:\n" + linesAbout(t.Namespace, t.batch.first)
	if second := t.batch.second.Load(); second != nil {
		logs += "log of the second controller:\n" + linesAbout(t.Namespace, second)
	}
	test, _, _ := strings.Cut(t.T.Name(), "/")
	t.T.Logf("repeat with: PAWL_SEED=%d PAWL_POINTS='^%s$' go test ./test/faults -run %s", t.batch.seed, t.point, test)
	t.T.Logf("timeline:\n%s%s", t.Timeline(300), logs)
}
