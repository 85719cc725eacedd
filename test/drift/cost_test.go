package drift

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"

	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestIdleReleasesCauseNoRequest(t *testing.T) {
	seconds, err := strconv.Atoi(cmp.Or(os.Getenv("PAWL_IDLE_SECONDS"), "5"))
	if err != nil || seconds < 1 {
		t.Fatal("PAWL_IDLE_SECONDS must be a whole number of seconds")
	}
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"), h.Files{"db.yaml": `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers: [{name: main, image: server, resources: {requests: {cpu: 1000m, memory: 1000M}}}]
`})
	releases := make([]*h.Release, 100)
	for i := range releases {
		releases[i] = s.Declare(fmt.Sprint("app-", i), "{wait: false, drift: {mode: Correct}}")
	}
	for _, release := range releases {
		awaitNoDrift(release)
	}
	// A new process has applied nothing, and must find the same by reading.
	mark := s.settle()
	s.restart()
	s.Eventually("each release to be compared", func() bool {
		return len(s.since(mark, func(r faultproxy.Request) bool { return r.Resource == "statefulsets" })) >= len(releases)
	})
	idle := s.settle()
	t.Logf("a restart made %d requests for %d releases", len(s.since(mark, anything)), len(releases))
	clock.Elapse(time.Duration(seconds) * time.Second) // Only time can show that nothing polls.
	s.wantNone("writes and dry runs since the restart",
		s.since(mark, func(r faultproxy.Request) bool { return r.IsWrite() || r.DryRun }))
	t.Logf("%d idle releases made %d reads in %d s", len(releases), len(s.since(idle, anything)), seconds)
	s.wantNone("requests while idle", s.since(idle, anything))

	s.setValue("app-57", "two", "someone")
	s.awaitValue("app-57", "none")
}

func TestStatusHeartbeatsAndOwnWritesCostNoRead(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"), password, h.Deployment("web"),
		h.Files{"lease.yaml": `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader},
  spec: {leaseDurationSeconds: 15}}`})
	web := s.Declare("web", "{wait: false, drift: {mode: Correct}}").AwaitReady()
	mark := s.settle()
	web.Edit("values: {value: two, image: next}").AwaitReady()
	awaitNoDrift(web)
	s.Eventually("the rollout", func() bool {
		live := h.Read[appsv1.Deployment](s.Env, "web")
		return live.Status.ObservedGeneration == live.Generation && live.Status.Replicas == 1 && live.Status.UpdatedReplicas == 1
	})
	quiet := s.settle()
	forObjects := func(r faultproxy.Request) bool {
		return slices.Contains([]string{"settings", "password", "leader"}, r.Name) || r.Resource == "deployments"
	}
	made := map[string][]faultproxy.Request{}
	for _, request := range s.since(mark, forObjects) {
		made[request.Name] = append(made[request.Name], request)
	}
	h.Want(s.Env, "objects", len(made), 4)
	for _, requests := range made {
		// An unchanged object is read once, and not applied.
		h.Want(s.Env, fmt.Sprint("nothing follows the upgrade's own requests in ", requests),
			len(requests) == 1 || requests[len(requests)-1].IsWrite(), true)
	}

	for i := range 10 {
		s.Patch(&coordinationv1.Lease{ObjectMeta: s.Meta("leader")},
			fmt.Sprintf(`{"spec":{"holderIdentity":"a","renewTime":"2030-01-01T00:00:0%d.000000Z"}}`, i))
	}
	s.Kubectl("", "delete", "pods", "--all")
	s.settle()
	s.wantNone("requests", s.since(quiet, forObjects))

	s.Patch(&coordinationv1.Lease{ObjectMeta: s.Meta("leader")}, `{"spec":{"leaseDurationSeconds":1}}`)
	s.WantText(web.AwaitEvent("DriftCorrected"), "/spec/leaseDurationSeconds")
}
