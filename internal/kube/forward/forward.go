// Package forward reaches a Service from outside the pod network, as kubectl port-forward does. Unlike the API
// server's proxy, that enters through the pod's own loopback, and so needs no route to it and meets no NetworkPolicy.
package forward

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// ServiceAt returns the Service that a host of the form NAME.NAMESPACE.svc[.DOMAIN] names.
func ServiceAt(host string) (service types.NamespacedName, isService bool) {
	parts := strings.Split(strings.ToLower(host), ".")
	if len(parts) < 3 || parts[2] != "svc" {
		return service, false
	}
	return types.NamespacedName{Namespace: parts[1], Name: parts[0]}, true
}

// Dialer connects to Services with the rights of its config. It opens no port on this machine.
type Dialer struct {
	config *rest.Config
	core   corev1client.CoreV1Interface
}

// NewDialer sends no request.
func NewDialer(config *rest.Config) (*Dialer, error) {
	core, err := corev1client.NewForConfig(config)
	return &Dialer{rest.CopyConfig(config), core}, err
}

// DialContext is that of an http.Transport, for a host that ServiceAt knows.
func (d *Dialer) DialContext(ctx context.Context, _, address string) (conn net.Conn, _ error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	service, _ := ServiceAt(host)
	pod, target, err := d.backend(ctx, service, port)
	if err == nil {
		conn, err = d.open(ctx, pod, target)
	}
	if err != nil {
		return nil, fmt.Errorf("port-forward to Service %s: %w", service, err)
	}
	return conn, nil
}

// backend returns a ready pod of a Service, and the port of that pod.
func (d *Dialer) backend(ctx context.Context, key types.NamespacedName, port string) (*corev1.Pod, int32, error) {
	service, err := d.core.Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, 0, err
	}
	at := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == port })
	if at < 0 || len(service.Spec.Selector) == 0 {
		return nil, 0, fmt.Errorf("it has no pods for port %s", port)
	}
	pods, err := d.core.Pods(key.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(service.Spec.Selector)})
	if err != nil {
		return nil, 0, err
	}
	for _, pod := range pods.Items {
		if target := portOf(pod.Spec, service.Spec.Ports[at].TargetPort); target != 0 && isReady(pod) {
			return &pod, target, nil
		}
	}
	return nil, 0, fmt.Errorf("none of its %d pods is ready", len(pods.Items))
}

// portOf returns the number of a pod's port, or 0 if it has none of that name.
func portOf(pod corev1.PodSpec, port intstr.IntOrString) int32 {
	for _, container := range pod.Containers {
		for _, declared := range container.Ports {
			if port.Type == intstr.String && declared.Name == port.StrVal {
				return declared.ContainerPort
			}
		}
	}
	return port.IntVal
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// handshakeTimeout bounds what client-go's dialers, which take no context, would wait for without end.
const handshakeTimeout = 30 * time.Second

func (d *Dialer) open(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	config := rest.CopyConfig(d.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) { return next.RoundTrip(r.WithContext(ctx)) })
	})
	url := d.core.RESTClient().Post().Resource("pods").Namespace(pod.Namespace).Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(config)
	overWebSocket, webSocketErr := portforward.NewSPDYOverWebsocketDialerForStreaming(url, config)
	if err = cmp.Or(err, webSocketErr); err != nil {
		return nil, err
	}
	// Some proxies pass only WebSockets, and some API servers take only SPDY.
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	session, _, err := portforward.NewFallbackDialerForStreaming(overWebSocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	create := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(headers)
	}
	complaints, err := create(corev1.StreamTypeError)
	data, dataErr := create(corev1.StreamTypeData)
	if err = cmp.Or(err, dataErr); err != nil {
		session.Close()
		return nil, err
	}
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, complaints) }() // Unread, it would hold up the data, whose end tells of a failure too.
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, data)
	}()
	go func() {
		defer session.Close()
		_, _ = io.Copy(data, far)
		_ = data.Reset()
	}()
	return near, nil
}
