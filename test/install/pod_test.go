package install

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/port"
	h "pawl.dev/pawl/test/internal/harness"
)

// registry stands for registry.example.com.
type registry struct {
	*sourcetest.Registry
	// host serves HTTPS, with the certificate in the file authority.
	host, authority string
}

func newRegistry(e *h.Env) registry {
	r := registry{Registry: sourcetest.NewRegistry(e.T), authority: filepath.Join(e.T.TempDir(), "ca.pem")}
	server := httptest.NewTLSServer(r.Registry)
	e.T.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	e.Must(os.WriteFile(r.authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return r
}

// startPod does what the simulated node does not: it runs the controller with the arguments and the service account of its
// Deployment, and waits for its probes. Only the listening addresses differ, so as to be on loopback.
func startPod(e *h.Env, binary string, charts registry) (stop func()) {
	e.T.Helper()
	pod := h.Read[appsv1.Deployment](e, "pawl").Spec.Template.Spec
	container := pod.Containers[0]
	args, addresses := slices.Clone(container.Args), map[string]string{}
	for _, declared := range container.Ports {
		free, release, err := port.Reserve()
		e.Must(err)
		e.T.Cleanup(func() { e.Must(release()) })
		addresses[declared.Name] = fmt.Sprint("127.0.0.1:", free)
		for i := range args {
			args[i] = strings.Replace(args[i], fmt.Sprint("=:", declared.ContainerPort), "="+addresses[declared.Name], 1)
		}
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "=:") }) {
		e.T.Fatalf("the container listens on a port that it does not declare: %v", args)
	}

	log, err := os.Create(filepath.Join(e.T.TempDir(), "log"))
	e.Must(err)
	defer log.Close()
	cmd := h.Command(binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	// The pod has no other program, and can write nowhere.
	home := e.T.TempDir()
	cmd.Env = []string{
		"KUBECONFIG=" + kubeconfigOf(e, pod.ServiceAccountName),
		"SSL_CERT_FILE=" + charts.authority, "HOME=" + home, "TMPDIR=" + home,
	}
	process, err := child.Start(cmd)
	e.Must(err)
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // If it has ended, Wait says how.
		if err := process.Wait(); err != nil || e.T.Failed() {
			text, _ := os.ReadFile(log.Name())
			e.T.Errorf("the controller ended with %v, and logged:\n%s", err, text)
		}
		if written, err := os.ReadDir(home); err != nil || len(written) > 0 {
			e.T.Errorf("the controller wrote %v: %v", written, err)
		}
	})
	e.T.Cleanup(stop)

	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		awaitOK(e, process, "http://"+addresses[probe.HTTPGet.Port.String()]+probe.HTTPGet.Path)
	}
	awaitOK(e, process, "http://"+addresses["metrics"]+"/metrics")
	return stop
}

func kubeconfigOf(e *h.Env, account string) string {
	e.T.Helper()
	config, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig)
	e.Must(err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(e.Kubectl("", "create", "token", account))}
	}
	path := filepath.Join(e.T.TempDir(), "kubeconfig")
	e.Must(clientcmd.WriteToFile(*config, path))
	e.WantText(e.Kubectl("", "auth", "whoami", "--kubeconfig="+path), "system:serviceaccount:"+e.Namespace+":"+account)
	return path
}

func awaitOK(e *h.Env, server *child.Process, url string) {
	e.T.Helper()
	e.Eventually(url, func() bool {
		select {
		case <-server.Done():
			e.T.Fatal("the controller has ended")
		default:
		}
		reply, err := http.Get(url)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		return reply.StatusCode == http.StatusOK
	})
}
