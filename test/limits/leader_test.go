package limits

import (
	"context"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// replica is a controller that takes part in an election, behind a proxy of its own.
type replica struct {
	*h.Controller
	proxy *faultproxy.Proxy
}

// startReplica returns once the replica has looked at its lease twice, and so either leads or waits.
func startReplica(e *h.Env, flags ...string) replica {
	e.T.Helper()
	proxy, throughProxy := e.Proxy()
	flags = append(flags, throughProxy, "--leader-elect=true", "--leader-election-namespace="+e.Namespace)
	r := replica{e.StartController(flags...), proxy}
	e.Eventually("the replica to join the election", func() bool {
		return len(slices.DeleteFunc(proxy.Requests(), func(request faultproxy.Request) bool {
			return request.Resource != "leases"
		})) >= 2
	})
	return r
}

// writesAfter returns the replica's writes that follow its first skip requests, without those to its lease.
func (r replica) writesAfter(skip int) []faultproxy.Request {
	return slices.DeleteFunc(r.proxy.Requests()[skip:], func(request faultproxy.Request) bool {
		return !request.IsWrite() || request.Resource == "leases"
	})
}

func wantNoRequests(e *h.Env, what string, requests []faultproxy.Request) {
	e.T.Helper()
	for _, request := range requests {
		e.T.Errorf("%s: %s", what, request)
	}
}

func leases(e *h.Env) []coordinationv1.Lease {
	e.T.Helper()
	list := &coordinationv1.LeaseList{}
	e.Must(h.Client.List(context.Background(), list, client.InNamespace(e.Namespace)))
	return list.Items
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func TestOnlyTheLeaderWorks(t *testing.T) {
	e := parallel(t)
	leader, standby := startReplica(e), startReplica(e)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("setup", h.Hook("pre-install,pre-upgrade,pre-delete")))
	web := e.Declare("web", "").AwaitReady()
	web.Edit("values: {value: changed}").AwaitReady()
	web.Delete().AwaitGone()

	e.WantStarted("setup setup setup")
	h.Want(e, "the leader wrote", len(leader.writesAfter(0)) > 0, true)
	wantNoRequests(e, "the standby wrote", standby.writesAfter(0))
	h.Want(e, "the standby acted", strings.Contains(standby.Log(), "Acting"), false)
}

func TestCleanShutdownDuringAHookHandsOverTheLease(t *testing.T) {
	e := parallel(t)
	leader, standby := startReplica(e), startReplica(e)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	web := e.Declare("web", "").AwaitReady()
	release := hold(e, "migrate")
	web.Edit("values: {value: changed}")
	e.AwaitStart("migrate", 1)
	record, job := web.Records()[1].UID, h.Read[batchv1.Job](e, "migrate").UID
	first := holderOf(&leases(e)[0])
	changes := observe(e, &coordinationv1.LeaseList{}, func(object client.Object) string {
		return holderOf(object.(*coordinationv1.Lease))
	})

	e.Must(leader.Stop())
	e.Eventually("a new leader", func() bool {
		return slices.ContainsFunc(changes(), func(holder string) bool { return holder != first && holder != "" })
	})
	// A lease that expires goes straight from one holder to the next.
	h.Want(e, "the lease was released", slices.Contains(changes(), ""), true)
	h.Want(e, "the handover was logged as a loss", strings.Contains(leader.Log(), "leader election lost"), false)

	web.WipeStatus().AwaitMessage("waiting for pre-upgrade hook")
	release()
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the record's UID", web.Records()[1].UID, record)
	h.Want(e, "the Job's UID", h.Read[batchv1.Job](e, "migrate").UID, job)
	h.Want(e, "the standby took over", len(standby.writesAfter(0)) > 0, true)
	e.WantStarted("migrate")
}

func TestLeaderFrozenPastItsLeaseWritesNothingWhenItWakes(t *testing.T) {
	e := parallel(t)
	frozen := startReplica(e)
	startReplica(e)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"))
	e.Publish("2.0.0", h.ConfigMap("settings"))
	// It freezes just before it creates the Deployment: a write that the API server cannot refuse as stale.
	reply := make(chan struct{})
	deliver := sync.OnceFunc(func() { close(reply) })
	defer deliver()
	frozen.proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if !request.IsWrite() || request.Resource != "configmaps" {
			return nil
		}
		return faultproxy.After(func() {
			frozen.Signal(syscall.SIGSTOP)
			<-reply
		})
	})
	web := e.Declare("web", "").AwaitReady().WantHistory("1 deployed")
	web.Edit("chart: {version: 2.0.0}").AwaitReady()
	successor, asleep := holderOf(&leases(e)[0]), len(frozen.proxy.Requests())

	deliver()
	frozen.Signal(syscall.SIGCONT)
	e.Eventually("the deposed leader to exit", func() bool {
		select {
		case <-frozen.Done():
			return true
		default:
			return false
		}
	})

	wantNoRequests(e, "the deposed leader wrote", frozen.writesAfter(asleep))
	h.Want(e, "the pruned Deployment is back", h.Read[appsv1.Deployment](e, "web") != nil, false)
	h.Want(e, "the lease's holder", holderOf(&leases(e)[0]), successor)
	web.WantHistory("1 superseded, 2 deployed")
}

func TestMovingBetweenShardsAddsNoRevision(t *testing.T) {
	e := parallel(t)
	home, away := e.Namespace, e.Namespace+"-away"
	first, second := startReplica(e), startReplica(e, "--shard-selector="+h.ShardLabel+"="+away)
	e.Eventually("a lease for each shard", func() bool { return len(leases(e)) == 2 })
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
	web := e.Declare("web", "").AwaitReady()
	move := func(shard string) {
		e.Patch(web.Get(), `{"metadata": {"labels": {"`+h.ShardLabel+`": "`+shard+`"}}}`)
	}

	move(away)
	web.WipeStatus().AwaitReady().WantHistory("1 deployed")

	release := hold(e, "migrate")
	web.Edit("values: {value: changed}").AwaitMessage("waiting for pre-upgrade hook")
	move(home)
	web.WipeStatus().AwaitMessage("waiting for pre-upgrade hook")
	release()
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")

	e.WantStarted("migrate")
	h.Want(e, "value", e.Value("settings"), "changed")
	h.Want(e, "claims by the first shard", strings.Count(first.Log(), "Claimed a revision"), 1)
	h.Want(e, "claims by the second shard", strings.Count(second.Log(), "Claimed a revision"), 1)
	h.Want(e, "operations that the first shard ended", strings.Count(first.Log(), "Ended an operation"), 2)
}
