package node

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// serveLogs serves the part of the kubelet's API behind `kubectl logs` and `port-forward` until ctx ends.
func (n *Node) serveLogs(ctx context.Context, listener net.Listener, log *slog.Logger) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.handleLog)
	mux.HandleFunc("/portForward/{namespace}/{pod}", n.handleForward)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the simulated node runs no containers and serves only logs and port-forwards", http.StatusNotImplemented)
	})
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: errorLog}
	context.AfterFunc(ctx, func() { server.Close() })
	n.running.Go(func() { _ = server.Serve(listener) })
}

func (n *Node) handleLog(w http.ResponseWriter, request *http.Request) {
	pods := n.client.CoreV1().Pods(request.PathValue("namespace"))
	pod, err := pods.Get(request.Context(), request.PathValue("pod"), metav1.GetOptions{})
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusNotFound)
	case pod.Status.Phase == corev1.PodPending:
		http.Error(w, "pod "+pod.Name+" is waiting to start", http.StatusBadRequest)
	default:
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, excerpt(pod.Annotations[LogAnnotation], request.URL.Query()))
	}
}

// excerpt applies a request's tailLines and limitBytes to a log.
func excerpt(log string, query url.Values) string {
	if log != "" && !strings.HasSuffix(log, "\n") {
		log += "\n"
	}
	lines := slices.Collect(strings.Lines(log))
	if tail, err := strconv.Atoi(query.Get("tailLines")); err == nil && tail >= 0 && tail < len(lines) {
		log = strings.Join(lines[len(lines)-tail:], "")
	}
	if limit, err := strconv.Atoi(query.Get("limitBytes")); err == nil && limit >= 0 && limit < len(log) {
		log = log[:limit]
	}
	return log
}
