package node

import (
	"io"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// PortAnnotation is followed by the number of a pod's port, and names the port on loopback that answers for it.
const PortAnnotation = "devcluster.pawl.dev/port-"

// handleForward serves `kubectl port-forward`.
func (n *Node) handleForward(w http.ResponseWriter, request *http.Request) {
	pods := n.client.CoreV1().Pods(request.PathValue("namespace"))
	pod, err := pods.Get(request.Context(), request.PathValue("pod"), metav1.GetOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(request, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // It has answered.
	}
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, request, func(stream httpstream.Stream, accepted <-chan struct{}) error {
		go func() {
			defer stream.Close()
			if <-accepted; stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				relay(stream, pod.Annotations[PortAnnotation+stream.Headers().Get(corev1.PortHeader)])
			}
		}()
		return nil
	})
	if session != nil {
		defer session.Close()
		<-session.CloseChan()
	}
}

func relay(stream io.ReadWriter, port string) {
	server, err := net.Dial("tcp", net.JoinHostPort(loopback, port))
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, stream)
	}()
	_, _ = io.Copy(stream, server)
}
