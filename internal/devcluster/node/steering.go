package node

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pod annotations that steer the node. They are read again whenever they change.
const (
	// BehaviorAnnotation is "hold" or "fail", with the effects of Node.Hold and Node.Fail.
	BehaviorAnnotation = "devcluster.pawl.dev/behavior"
	// RunForAnnotation is how long a pod runs before it is ready, succeeds or fails, such as "3s".
	RunForAnnotation = "devcluster.pawl.dev/run-for"
	// LogAnnotation is served as the log of each of the pod's containers.
	LogAnnotation = "devcluster.pawl.dev/log"
)

// Hold lets matching pods start, but neither turn Ready nor finish until
// release is called. It outranks Fail, and leaves pods that are already Ready
// alone. An empty namespace matches all of them.
func (n *Node) Hold(namespace, podNamePrefix string) (release func()) {
	return n.steer(&rule{namespace: namespace, prefix: podNamePrefix, orders: orders{hold: true}})
}

// Fail makes matching pods exit with code 1 until stop is called. Those that
// run to completion reach phase Failed; long-running ones stay unready in
// CrashLoopBackOff, and recover afterwards. It matches pods as Hold does.
func (n *Node) Fail(namespace, podNamePrefix string) (stop func()) {
	return n.steer(&rule{namespace: namespace, prefix: podNamePrefix, orders: orders{fail: true}})
}

func (n *Node) steer(r *rule) (undo func()) {
	n.steering.add(r)
	n.pods.enqueueWhere(r.matches)
	return func() {
		n.steering.remove(r)
		n.pods.enqueueWhere(r.matches)
	}
}

// orders are what the node has been told to do with a pod.
type orders struct {
	hold, fail bool
	runFor     time.Duration
}

type rule struct {
	namespace, prefix string
	orders
}

func (r *rule) matches(pod *corev1.Pod) bool {
	return (r.namespace == "" || r.namespace == pod.Namespace) && strings.HasPrefix(pod.Name, r.prefix)
}

// steering holds the rules in force.
type steering struct {
	mutex sync.Mutex
	rules []*rule
}

func (s *steering) add(r *rule) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.rules = append(s.rules, r)
}

func (s *steering) remove(r *rule) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.rules = slices.DeleteFunc(s.rules, func(other *rule) bool { return other == r })
}

// ordersFor joins the pod's annotations with the rules that match it.
func (s *steering) ordersFor(pod *corev1.Pod) (orders, error) {
	joined, err := annotatedOrders(pod.Annotations)
	// A rule aimed at a rollout must not take down the pods that it replaces.
	if err != nil || hasCondition(pod.Status, corev1.ContainersReady) {
		return joined, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, r := range s.rules {
		if r.matches(pod) {
			joined.hold = joined.hold || r.hold
			joined.fail = joined.fail || r.fail
		}
	}
	return joined, nil
}

func annotatedOrders(annotations map[string]string) (orders, error) {
	behavior := annotations[BehaviorAnnotation]
	given := orders{hold: behavior == "hold", fail: behavior == "fail"}
	if behavior != "" && !given.hold && !given.fail {
		return orders{}, fmt.Errorf("annotation %s is %q; set it to hold or fail, or remove it", BehaviorAnnotation, behavior)
	}
	if text := annotations[RunForAnnotation]; text != "" {
		var err error
		if given.runFor, err = time.ParseDuration(text); err != nil || given.runFor < 0 {
			return orders{}, fmt.Errorf("annotation %s is %q; set it to a duration such as 3s, or remove it",
				RunForAnnotation, text)
		}
	}
	return given, nil
}
