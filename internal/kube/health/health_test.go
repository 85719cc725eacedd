package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/internal/kube/manifest"
)

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1", "CronJob": "batch/v1",
	"PodDisruptionBudget": "policy/v1", "HorizontalPodAutoscaler": "autoscaling/v2", "APIService": "apiregistration.k8s.io/v1",
	"Pod": "v1", "Service": "v1", "PersistentVolumeClaim": "v1", "ReplicationController": "v1",
	"Widget": "example.com/v1", "Release": "pawl.dev/v1alpha1", "HTTPRoute": "gateway.networking.k8s.io/v1",
}

// parse returns an object in its second generation, unless metadata says otherwise. Both texts are entries of a YAML flow map.
func parse(t *testing.T, kind, metadata, body string) *manifest.Object {
	t.Helper()
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, generation: 2, %s}, %s}",
		apiVersions[kind], kind, metadata, body)
	objects, err := manifest.Parse(text, "the test")
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

// conditions takes each as "TYPE STATUS [REASON]".
func conditions(all ...string) string {
	for i, text := range all {
		words := append(strings.Fields(text), "")
		all[i] = fmt.Sprintf("{type: %s, status: %q, reason: %q}", words[0], words[1], words[2])
	}
	return "conditions: [" + strings.Join(all, ", ") + "]"
}

func statusWith(all ...string) string { return "status: {" + conditions(all...) + "}" }

type example struct {
	name, kind, body string
	want             State
}

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		state, detail := Of(parse(t, e.kind, "", e.body))
		if state != e.want || (detail == "") != (state == Healthy) {
			t.Errorf("%s %s: got %s (%s), want %s", e.kind, e.name, state, detail, e.want)
		}
	}
}

func TestBuiltInKinds(t *testing.T) {
	const (
		onDelete  = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, "
		partition = "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, " +
			"status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, "
		daemons  = "desiredNumberScheduled: 2, currentNumberScheduled: 2, "
		rolling  = "spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}}, status: {observedGeneration: 2, " + daemons
		balancer = "spec: {type: LoadBalancer, clusterIP: 10.0.0.1"
	)
	rolledOut := conditions("Available True", "Progressing True NewReplicaSetAvailable")
	check(t, []example{
		{"with no replicas", "Deployment", "spec: {replicas: 0}, status: {observedGeneration: 2, " + rolledOut + "}", Healthy},
		{"not yet observed", "Deployment", "spec: {replicas: 0}, status: {observedGeneration: 1, " + rolledOut + "}", Progressing},
		{"with a pod short", "Deployment", "spec: {replicas: 1}, status: {observedGeneration: 2, " + rolledOut + "}", Progressing},
		{"paused", "Deployment", "spec: {paused: true}", Healthy},
		{"past its deadline", "Deployment", statusWith("Progressing False ProgressDeadlineExceeded"), Failing},

		{"updated down to its partition", "StatefulSet", partition + "updatedReplicas: 1}", Healthy},
		{"short of its partition", "StatefulSet", partition + "updatedReplicas: 0}", Progressing},
		{"on delete, with old pods", "StatefulSet", onDelete + "replicas: 2, readyReplicas: 2}", Healthy},
		{"on delete, with no pods", "StatefulSet", onDelete + "replicas: 0}", Progressing},
		{"on delete, with new pods that are unready", "StatefulSet", onDelete + "replicas: 2, updatedReplicas: 2}", Progressing},
		{"on delete, with old pods that are unready", "StatefulSet", onDelete + "replicas: 2, readyReplicas: 1}", Impaired},
		{"on delete, with old pods", "DaemonSet", onDelete + daemons + "numberReady: 2}", Healthy},
		{"on delete, with new pods that are unready", "DaemonSet", onDelete + daemons + "updatedNumberScheduled: 2}", Progressing},
		{"on delete, not yet observed", "DaemonSet", "spec: {updateStrategy: {type: OnDelete}}", Progressing},
		{"with a node down", "DaemonSet", rolling + "updatedNumberScheduled: 2, numberAvailable: 1}", Impaired},
		{"with a node to go", "DaemonSet", rolling + "updatedNumberScheduled: 1, numberAvailable: 1}", Progressing},
		{"that works nowhere", "DaemonSet", rolling + "updatedNumberScheduled: 2}", Progressing},
		{"for no node", "DaemonSet", "status: {observedGeneration: 2, desiredNumberScheduled: 0}", Healthy},
		{"rolling", "DaemonSet", "status: {observedGeneration: 2, " + daemons + "numberReady: 2, numberAvailable: 2}", Progressing},
		{"with a pod short", "ReplicationController", "spec: {replicas: 1}, status: {observedGeneration: 2}", Progressing},
		{"ready", "ReplicationController", "spec: {replicas: 1}, status: {observedGeneration: 2, readyReplicas: 1}", Healthy},

		{"ready", "Pod", statusWith("Ready True"), Healthy},
		{"that has succeeded", "Pod", "status: {phase: Succeeded, " + conditions("Ready False") + "}", Healthy},
		{"that has failed", "Pod", "status: {phase: Failed}", Failed},
		{"with no node", "Pod", statusWith("PodScheduled False Unschedulable"), Progressing},
		{"crashing", "Pod", "status: {initContainerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]}", Failing},
		{"complete", "Job", statusWith("Complete True"), Healthy},
		{"failed", "Job", statusWith("Failed True BackoffLimitExceeded"), Failed},

		{"bound", "PersistentVolumeClaim", "status: {phase: Bound}", Healthy},
		{"pending", "PersistentVolumeClaim", "status: {phase: Pending}", Progressing},
		{"lost", "PersistentVolumeClaim", "status: {phase: Lost}", Failing},
		{"of a name", "Service", "spec: {type: ExternalName}", Healthy},
		{"with an address", "Service", balancer + "}, status: {loadBalancer: {ingress: [{hostname: a}]}}", Healthy},
		{"with its own address", "Service", balancer + ", externalIPs: [192.0.2.1]}", Healthy},
		{"that no controller serves", "Service", balancer + "}", Impaired},
		{"available", "APIService", statusWith("Available True"), Healthy},
		{"new", "APIService", "spec: {}", Progressing},
		{"that does not answer", "APIService", statusWith("Available False FailedDiscoveryCheck"), Progressing},
		{"with no Service", "APIService", statusWith("Available False ServiceNotFound"), Progressing},
		{"with no pods", "APIService", statusWith("Available False MissingEndpoints"), Impaired},
		{"that cannot be computed", "PodDisruptionBudget", "status: {observedGeneration: 1}", Healthy},
		{"without metrics", "HorizontalPodAutoscaler", statusWith("ScalingActive False FailedGetResourceMetric"), Healthy},
		{"that has never run", "CronJob", "spec: {}", Healthy},
	})
}

func TestConventionsOfCustomResources(t *testing.T) {
	parent := func(all ...string) string { return "{" + conditions(all...) + "}" }
	check(t, []example{
		{"with no status", "Widget", "spec: {}", Healthy},
		{"with a status of another shape", "Widget", "status: {conditions: {a: b}, phase: 3, observedGeneration: [1]}", Healthy},
		{"with text for a status", "Widget", "status: fine", Healthy},

		{"ready", "Widget", statusWith("Ready True"), Healthy},
		{"not ready", "Widget", statusWith("Ready False"), Progressing},
		{"of unknown readiness", "Widget", statusWith("Ready Unknown"), Progressing},
		{"ready in lower case", "Widget", statusWith("ready true"), Healthy},
		{"not ready by a boolean", "Widget", "status: {conditions: [{type: Ready, status: false}]}", Progressing},
		{"not ready by a flag", "Widget", "status: {ready: false}", Progressing},
		{"available", "Widget", statusWith("Available True", "Progressing False"), Healthy},
		{"unavailable", "Widget", statusWith("Available False"), Progressing},
		{"available and degraded", "Widget", statusWith("Available True", "Degraded True"), Failing},
		{"ready after a failure", "Widget", statusWith("Failed True", "Ready True"), Healthy},
		{"ready and reconciling", "Widget", statusWith("Ready True", "Reconciling True"), Progressing},
		{"ready and not synced", "Widget", statusWith("Ready True", "Synced False"), Progressing},
		{"ready and unhealthy", "Release", statusWith("Ready True", "Healthy False"), Impaired},
		{"stalled", "Release", statusWith("Ready False", "Stalled True"), Failing},
		{"running a task", "Widget", statusWith("Succeeded Unknown"), Progressing},
		{"refused", "Widget", statusWith("Accepted False"), Progressing},
		{"that no controller has accepted", "Widget", statusWith("Accepted Unknown Pending"), Healthy},
		{"past its deadline", "Widget", statusWith("Available True", "Progressing False ProgressDeadlineExceeded"), Failing},
		{"with a pod short", "Widget", "spec: {replicas: 2}, status: {readyReplicas: 1}", Progressing},

		{"failed", "Widget", "status: {phase: Failed}", Failing},
		{"failed, though ready", "Widget", "status: {phase: Failed, " + conditions("Ready True") + "}", Failing},
		{"in error", "Widget", "status: {state: 'ERROR: no disk'}", Failing},
		{"that failed to be created", "Widget", "status: {status: CREATE_FAILED}", Failing},
		{"with no error", "Widget", "status: {state: NoError}", Healthy},
		{"pending", "Widget", "status: {phase: Pending}", Progressing},
		{"in progress", "Widget", "status: {status: In Progress}", Progressing},
		{"running", "Widget", "status: {phase: Running}", Healthy},
		{"running, and not ready", "Widget", "status: {phase: Running, " + conditions("Ready False") + "}", Progressing},
		{"in a phase of its own", "Widget", "status: {phase: Cluster in healthy state}", Healthy},
		{"no longer ready, having ended", "Widget", "status: {phase: Succeeded, " + conditions("Ready False") + "}", Healthy},

		{"observed, in text", "Widget", `status: {observedGeneration: "2"}`, Healthy},
		{"stale, in text", "Widget", `status: {observedGeneration: "1"}`, Progressing},
		{"observed, by a hash", "Widget", "status: {observedGeneration: 7d9f6c}", Healthy},
		{"whose generation is never set", "Widget", "status: {observedGeneration: 0}", Healthy},
		{"restored from a backup", "Widget", "status: {observedGeneration: 9}", Healthy},
		{"never observed", "Release", "status: {observedGeneration: -1}", Progressing},
		{"that failed before its change", "Widget", "status: {observedGeneration: 1, phase: Failed}", Progressing},
		{"ready before", "Widget", "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", Progressing},

		{"suspended before its change", "Widget", "spec: {suspend: true}, status: {observedGeneration: 1}", Healthy},
		{"paused", "Widget", statusWith("Ready False", "Paused True"), Healthy},
		{"that failed validation", "Widget", "status: {phase: FailedValidation}", Failing},
		{"that has failed over", "Widget", "status: {phase: FailedOver}", Healthy},
		{"whose health is a map", "Widget", "status: {health: {status: Degraded}}", Failing},
		{"paused in failure", "Widget", "spec: {paused: true}, status: {phase: Failed}", Failing},
		{"with no replicas", "Widget", "spec: {replicas: 0}, " + statusWith("Available False"), Healthy},
		{"suspended with work to do", "Release", "spec: {suspend: true}, " + statusWith("Ready False Suspended"), Progressing},
		{"suspended with none", "Release", "spec: {suspend: true}, " + statusWith("Ready True"), Healthy},

		{"refused", "HTTPRoute", "status: {parents: [" + parent("Accepted False") + "]}", Progressing},
		{"accepted", "HTTPRoute", "status: {parents: [" + parent("Accepted False") + "," + parent("Accepted True") + "]}", Healthy},
		{"with no backend", "HTTPRoute", "status: {parents: [" + parent("Accepted True", "ResolvedRefs False") + "]}", Impaired},
	})
}

// written returns an entry of managedFields for a write at that second of a minute.
func written(field, subresource string, second int) string {
	return fmt.Sprintf("{subresource: %q, time: '2026-01-01T00:00:%02dZ', fieldsV1: {'f:%s': {}}}", subresource, second, field)
}

func managed(entries ...string) string { return "managedFields: [" + strings.Join(entries, ", ") + "]" }

func TestMetadataThatBearsOnHealth(t *testing.T) {
	const oneBehind = "status: {observedGeneration: 1}"
	for _, e := range []struct {
		name, kind, metadata, body string
		want                       State
	}{
		{"being deleted", "Widget", "deletionTimestamp: '2026-01-01T00:00:00Z'", statusWith("Ready True"), Progressing},
		{"whose load balancer is being made", "Service", "finalizers: [example.com/a]", "spec: {type: LoadBalancer}", Progressing},
		{"whose status made a generation", "Widget", managed(written("spec", "", 1), written("status", "", 2)), oneBehind, Healthy},
		{"whose spec made one", "Widget", managed(written("spec", "", 3), written("status", "", 2)), oneBehind, Progressing},
		{"with a subresource", "Widget", managed(written("spec", "", 1), written("status", "status", 2)), oneBehind, Progressing},
	} {
		if state, detail := Of(parse(t, e.kind, e.metadata, e.body)); state != e.want {
			t.Errorf("%s %s: got %s (%s), want %s", e.kind, e.name, state, detail, e.want)
		}
	}
	if state, _ := Of(nil); state != Failing {
		t.Errorf("a deleted object is %s, though it may be made again", state)
	}
}

func TestOnlyASpecThatNoControllerHasAnsweredIsUnanswered(t *testing.T) {
	spec, since := written("spec", "", 10), time.Date(2026, 1, 1, 0, 0, 10, 0, time.UTC)
	for _, e := range []struct {
		name, metadata, body string
		want                 bool
	}{
		{"with no status", managed(spec), "spec: {}", true},
		{"with a status from before", managed(spec, written("status", "status", 5)), "spec: {}", true},
		{"with a status from after", managed(spec, written("status", "status", 11)), "spec: {}", false},
		{"with a status that names its generation", managed(spec), "status: {observedGeneration: 2}", false},
		{"written earlier", managed(written("spec", "", 9)), "spec: {}", false},
		{"suspended", managed(spec), "spec: {suspend: true}", false},
	} {
		if got := IsUnanswered(parse(t, "Widget", e.metadata, e.body), since); got != e.want {
			t.Errorf("one %s: got %t", e.name, got)
		}
	}
}

func TestStorageClassDecidesOnlyForAClaimThatNoPodHasAskedFor(t *testing.T) {
	const pending = "spec: {storageClassName: local}, status: {phase: Pending}"
	for _, e := range []struct{ metadata, body, want string }{
		{"", pending, "local"},
		{"annotations: {volume.beta.kubernetes.io/storage-class: old}", pending, "old"},
		{"annotations: {volume.kubernetes.io/selected-node: a}", pending, ""},
		{"", "spec: {storageClassName: local, volumeName: a}", ""},
		{"", "spec: {storageClassName: local}, status: {phase: Lost}", ""},
	} {
		if got := DecidingClass(parse(t, "PersistentVolumeClaim", e.metadata, e.body)); got != e.want {
			t.Errorf("%s %s: got %q, want %q", e.metadata, e.body, got, e.want)
		}
	}
}
