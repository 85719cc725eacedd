package faultproxy

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/devcluster"
)

// patience is how long a test waits before it calls something stuck.
const patience = 2 * time.Minute

var cluster *devcluster.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = devcluster.Start(context.Background(), devcluster.Options{Progress: os.Stderr}); err == nil {
		m.Run()
		err = cluster.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// scene is one test's proxy and namespace.
type scene struct {
	*testing.T
	ctx       context.Context
	proxy     *Proxy
	config    *rest.Config
	namespace string
	// proxied goes through the proxy, and direct shows what really happened.
	proxied, direct corev1client.SecretInterface
}

func newScene(t *testing.T, protocols ...string) scene {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := scene{T: t, ctx: ctx}
	admin := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1()
	wanted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	namespace, err := admin.Namespaces().Create(ctx, wanted, metav1.CreateOptions{})
	s.check(err)
	s.proxy, err = Start(cluster.Config)
	s.check(err)
	t.Cleanup(s.proxy.Close)
	s.namespace, s.direct = namespace.Name, admin.Secrets(namespace.Name)
	s.config = s.proxy.Config()
	s.config.NextProtos = protocols
	s.proxied = s.secrets(s.config)
	return s
}

// overEachProtocol runs test twice, since a connection error differs between the two.
func overEachProtocol(t *testing.T, test func(scene)) {
	t.Run("HTTP2", func(t *testing.T) { test(newScene(t, "h2")) })
	t.Run("HTTP1", func(t *testing.T) { test(newScene(t, "http/1.1")) })
}

func (s scene) secrets(config *rest.Config) corev1client.SecretInterface {
	return corev1client.NewForConfigOrDie(config).Secrets(s.namespace)
}

func (s scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func secret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (s scene) create(api corev1client.SecretInterface, name string) error {
	_, err := api.Create(s.ctx, secret(name), metav1.CreateOptions{})
	return err
}

// spoil gives fault to the requests about one name. The channel receives once for each.
func (s scene) spoil(name string, fault Fault) <-chan struct{} {
	seen := make(chan struct{}, 16)
	s.proxy.SetPolicy(func(request Request) Fault {
		if request.Name != name {
			return nil
		}
		seen <- struct{}{}
		return fault
	})
	return seen
}

func receive[T any](s scene, from <-chan T) (value T) {
	s.Helper()
	select {
	case value = <-from:
	case <-s.ctx.Done():
		s.Fatal("nothing arrived")
	}
	return value
}

func (s scene) wantStored(name string, want bool) {
	s.Helper()
	_, err := s.direct.Get(s.ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		s.check(err)
	}
	if stored := err == nil; stored != want {
		s.Fatalf("%s is stored: %t, want %t", name, stored, want)
	}
}

func (s scene) wantConnectionError(err error) {
	s.Helper()
	if _, ok := errors.AsType[*url.Error](err); !ok || s.ctx.Err() != nil {
		s.Fatalf("got %v, want a connection error", err)
	}
}

// wantInFlight checks that Drain would wait.
func (s scene) wantInFlight() {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	if err := s.proxy.Drain(ctx); !errors.Is(err, context.Canceled) {
		s.Fatalf("Drain returned %v with a request in flight", err)
	}
}
