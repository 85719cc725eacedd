// Package node simulates what surrounds a control plane: a kubelet that runs no
// containers, a volume provisioner and a load balancer. Tests steer its pods
// and count how often they started.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Name is the name of the Node object.
const Name = "devcluster"

const loopback = "127.0.0.1"

// Options configure a node.
type Options struct {
	Client kubernetes.Interface
	// TLS secures the endpoint from which the API server reads pod logs.
	TLS *tls.Config
	// Version is reported as the kubelet's, such as v1.34.3.
	Version string
	Log     *slog.Logger
}

// Node is a running simulated node. Its methods are safe for concurrent use.
type Node struct {
	client   kubernetes.Interface
	pods     *loop[*corev1.Pod]
	steering steering
	history  history
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Join registers the node and runs it until Stop. ctx bounds only the start.
func Join(ctx context.Context, options Options) (*Node, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, fmt.Errorf("listen for log requests: %w", err)
	}
	lifetime, cancel := context.WithCancel(klog.NewContext(context.Background(), logr.FromSlogHandler(options.Log.Handler())))
	n := &Node{client: options.Client, cancel: cancel}
	n.serveLogs(lifetime, tls.NewListener(listener, options.TLS), options.Log)

	object := nodeObject(options.Version, listener.Addr().(*net.TCPAddr).Port)
	_, nodeErr := n.client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{})
	_, classErr := n.client.StorageV1().StorageClasses().Create(ctx, defaultStorageClass(), metav1.CreateOptions{})
	if err := errors.Join(nodeErr, classErr); err != nil {
		n.Stop()
		return nil, fmt.Errorf("register the node: %w", err)
	}

	const everywhere, noResync = metav1.NamespaceAll, 0
	boundHere := func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", Name).String()
	}
	n.pods = newLoop(coreinformers.NewFilteredPodInformer(n.client, everywhere, noResync, cache.Indexers{}, boundHere), n.syncPod)
	claimInformer := coreinformers.NewPersistentVolumeClaimInformer(n.client, everywhere, noResync, cache.Indexers{})
	claims := newLoop(claimInformer, n.syncClaim)
	volumes := newLoop(coreinformers.NewPersistentVolumeInformer(n.client, noResync, cache.Indexers{}), n.syncVolume)
	services := newLoop(coreinformers.NewServiceInformer(n.client, everywhere, noResync, cache.Indexers{}), n.syncService)
	err = errors.Join(
		n.pods.start(lifetime, &n.running, 16),
		claims.start(lifetime, &n.running, 4),
		volumes.start(lifetime, &n.running, 4),
		services.start(lifetime, &n.running, 2),
	)
	if err != nil {
		n.Stop()
		return nil, err
	}
	return n, nil
}

// Stop ends the simulation. Starts still answers afterwards.
func (n *Node) Stop() {
	n.cancel()
	n.running.Wait()
}

func nodeObject(version string, port int) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourcePods:             resource.MustParse("100k"),
		corev1.ResourceCPU:              resource.MustParse("100k"),
		corev1.ResourceMemory:           resource.MustParse("1Pi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Pi"),
	}
	now := metav1.Now()
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{
			corev1.LabelHostname:       Name,
			corev1.LabelOSStable:       "linux",
			corev1.LabelArchStable:     runtime.GOARCH,
			corev1.LabelTopologyRegion: "local",
			corev1.LabelTopologyZone:   "local",
		}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Simulated",
				LastHeartbeatTime: now, LastTransitionTime: now,
			}},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: version, OperatingSystem: "linux", Architecture: runtime.GOARCH,
				ContainerRuntimeVersion: "simulated://" + version,
			},
		},
	}
}

// syncService gives a load balancer the address that health checks wait for. Nothing listens there.
func (n *Node) syncService(ctx context.Context, service *corev1.Service) error {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	updated := service.DeepCopy()
	updated.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: loopback}}
	_, err := n.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}
