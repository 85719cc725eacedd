package k3s

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/kinds"
)

const (
	// These annotations of a Node hold its command line, configuration file included, as a JSON list.
	k3sArguments  = "k3s.io/node-args"
	rke2Arguments = "rke2.io/node-args"
	// leaseName is that of a helm-controller that runs as a program of its own,
	// in the namespace that it serves or in kube-system.
	leaseName = "helm-controller-lock"

	handOverOne = "annotate this HelmChart with " + helmv1.ManagedByAnnotation + "=" + helmv1.ManagedByPawl
)

var jobKind = batchv1.SchemeGroupVersion.WithKind("Job")

// Detector tells whether the built-in controller runs. It answers from watches, so asking costs no request.
type Detector struct{ cache.Cache }

// Watch gives the detector its watches, which start with the manager.
func (d *Detector) Watch(mgr manager.Manager) error {
	ofCharts, err := labels.Parse(chartLabel)
	if err != nil {
		return err
	}
	d.Cache, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: clientgoscheme.Scheme, Mapper: mgr.GetRESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}:     {Field: fields.OneTermEqualSelector("metadata.name", leaseName)},
			kinds.Stub(jobKind, "", ""): {Label: ofCharts},
		},
	})
	if err != nil {
		return err
	}
	return mgr.Add(d)
}

// GetCache makes the manager start the watches before any reconciler.
func (d *Detector) GetCache() cache.Cache { return d.Cache }

// evidence is what the cluster says about the built-in controller.
type evidence struct {
	// running names it and the remedy, or is "".
	running string
	// certain is set if that rests on a server's command line or on a lease.
	certain bool
}

// and keeps the greater message: a cache lists in any order, and the message must not change with that.
func (e evidence) and(other evidence) evidence {
	return evidence{running: max(e.running, other.running), certain: e.certain || other.certain}
}

// detect finds nothing for a command, which has no watches and reads the controller's verdict in the status.
func (d *Detector) detect(ctx context.Context, chart *helmv1.HelmChart) (evidence, error) {
	if d == nil || d.Cache == nil || !builtInWouldAct(chart) {
		return evidence{}, nil
	}
	nodes, leases := kinds.StubList(corev1.SchemeGroupVersion.WithKind("Node")), &coordinationv1.LeaseList{}
	for _, list := range []client.ObjectList{nodes, leases} {
		if err := d.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return evidence{}, fmt.Errorf("look for the built-in controller: %w", err)
		}
	}
	var seen evidence
	for _, node := range nodes.Items {
		seen = seen.and(signOfNode(node.Name, node.Annotations))
	}
	for _, lease := range leases.Items {
		if lease.Namespace == metav1.NamespaceSystem || lease.Namespace == chart.Namespace {
			seen = seen.and(signOfLease(&lease, time.Now()))
		}
	}
	if seen.certain || !isHeld(chart) {
		return seen, nil
	}
	return d.signOfJob(ctx, chart)
}

// builtInWouldAct is false for a chart that was handed over by name, or that is being deleted and has only Pawl's finalizer.
func builtInWouldAct(chart *helmv1.HelmChart) bool {
	return chart.Annotations[helmv1.ManagedByAnnotation] != helmv1.ManagedByPawl &&
		(chart.DeletionTimestamp == nil || !isHeld(chart) || slices.Contains(chart.Finalizers, helmv1.BuiltInFinalizer))
}

func signOfNode(name string, annotations map[string]string) evidence {
	if _, isServer := serverArguments(annotations[rke2Arguments]); isServer {
		return evidence{certain: true, running: "the built-in Helm controller of RKE2 serves this HelmChart, " +
			"and cannot be switched off; run Pawl with --compat=rke2, and " + handOverOne}
	}
	arguments, isServer := serverArguments(annotations[k3sArguments])
	if !isServer || isSet(arguments, "--disable-helm-controller") {
		return evidence{certain: isServer}
	}
	return evidence{certain: true, running: fmt.Sprintf("the built-in Helm controller of k3s is still on, on server %s; "+
		"set disable-helm-controller: true on every server and restart k3s, or %s", name, handOverOne)}
}

// serverArguments passes over agents, and servers that run only etcd.
func serverArguments(annotation string) (arguments []string, isServer bool) {
	isServer = json.Unmarshal([]byte(annotation), &arguments) == nil && slices.Contains(arguments, "server")
	return arguments, isServer && !isSet(arguments, "--disable-apiserver")
}

// isSet reads a boolean flag. The annotation has --flag=value as two entries, and the last use counts.
func isSet(arguments []string, flag string) (set bool) {
	for i, argument := range arguments {
		if argument == flag {
			set = true
		} else if value, err := strconv.ParseBool(argument); err == nil && i > 0 && arguments[i-1] == flag {
			set = value
		}
	}
	return set
}

func signOfLease(lease *coordinationv1.Lease, now time.Time) evidence {
	holder := kinds.LeaseHolder(lease.Spec, now)
	if holder == "" {
		return evidence{certain: true}
	}
	return evidence{certain: true, running: fmt.Sprintf("k3s's helm-controller still runs, on %s, and holds Lease %s/%s; "+
		"stop it, or %s", holder, lease.Namespace, lease.Name, handOverOne)}
}

// signOfJob is for servers that are not Nodes. Pawl removes the Job before it adds its finalizer, so this one was made since.
func (d *Detector) signOfJob(ctx context.Context, chart *helmv1.HelmChart) (evidence, error) {
	job := kinds.Stub(jobKind, chart.Namespace, installJobPrefix+chart.Name)
	err := d.Get(ctx, client.ObjectKeyFromObject(job), job)
	if err != nil || !isMarked(job, chart) || job.DeletionTimestamp != nil {
		return evidence{}, client.IgnoreNotFound(err)
	}
	return evidence{running: fmt.Sprintf("the built-in Helm controller has made Job %s since Pawl took over; "+
		"set disable-helm-controller: true on every server, restart k3s and delete that Job, or %s", job.Name, handOverOne)}, nil
}
