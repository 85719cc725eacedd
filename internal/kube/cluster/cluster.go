// Package cluster reads, writes and watches the objects of releases in one Kubernetes cluster.
package cluster

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// requestTimeout is a little longer than the API server's own, so that its answer usually comes first.
const requestTimeout = 65 * time.Second

// Cluster holds what all releases in a cluster share: connections and one discovery snapshot.
type Cluster struct {
	config    *rest.Config
	transport http.RoundTripper
	catalog   *catalog

	mutex   sync.Mutex
	clients map[actor]*Client
}

// Account is a service account. The zero Account stands for Pawl's own rights.
type Account struct{ Namespace, Name string }

func (a Account) String() string { return a.Namespace + "/" + a.Name }

// New prepares to reach a cluster, and sends no request.
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	// The API server's own priority and fairness limits us better than a fixed rate.
	config.QPS = -1
	// Warnings can quote the values of a Secret.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	roundTripper, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	connection := &http.Client{Transport: tagReader{roundTripper}, Timeout: requestTimeout}
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	apis := &catalog{client: discoverer}
	return &Cluster{config: config, transport: roundTripper, catalog: apis, clients: map[actor]*Client{}}, nil
}

// actor is what sets one client apart from another.
type actor struct {
	account   Account
	installer string
}

// As returns a client that has the rights of account and no others.
func (c *Cluster) As(account Account) (*Client, error) { return c.Applying(account, "") }

// Applying is As for a field manager, which is FluxManager or "" for Helm's.
// The same arguments give the same client, so that a caller can tell when a release's rights have changed.
func (c *Cluster) Applying(account Account, installer string) (*Client, error) {
	key := actor{account, cmp.Or(installer, helmManager)}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if client, known := c.clients[key]; known {
		return client, nil
	}
	connection := &http.Client{Transport: c.transport, Timeout: requestTimeout}
	if account != (Account{}) {
		identity := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
		connection.Transport = transport.NewImpersonatingRoundTripper(identity, c.transport)
	}
	client := &Client{Account: account, catalog: c.catalog, installer: key.installer}
	var err error
	if client.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(c.config), connection); err != nil {
		return nil, err
	}
	client.dynamic = dynamic.New(client.rest)
	if client.Metadata, err = metadata.NewForConfigAndClient(c.config, connection); err != nil {
		return nil, err
	}
	typed := rest.CopyConfig(c.config)
	typed.ContentType = runtime.ContentTypeProtobuf
	if client.Core, err = corev1client.NewForConfigAndClient(typed, connection); err != nil {
		return nil, err
	}
	c.clients[key] = client
	return client, nil
}

// UID tells a cluster from every other, whatever its address: it is that of the namespace kube-system.
// It is "" if that may not be read.
func (c *Cluster) UID(ctx context.Context) (string, error) {
	own, err := c.As(Account{})
	if err != nil {
		return "", err
	}
	system, err := own.Core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("identify the cluster: %w", err)
	}
	return string(system.UID), nil
}

// Address is a digest of where the cluster is reached, and of the authority that vouches for it.
func (c *Cluster) Address() (host, authority string) {
	return c.config.Host, string(c.config.CAData)
}

// Config returns a copy of what the cluster is reached with.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// OwnAccount returns the service account whose token this process has, or the zero Account for other credentials.
func (c *Cluster) OwnAccount() Account {
	token := c.config.BearerToken
	if stored, err := os.ReadFile(c.config.BearerTokenFile); err == nil {
		token = string(stored)
	}
	var claims struct {
		Kubernetes struct {
			Namespace      string
			ServiceAccount struct{ Name string }
		} `json:"kubernetes.io"`
	}
	_, signed, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(signed, ".")
	if payload, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(payload, &claims) != nil {
		return Account{}
	}
	return Account{Namespace: claims.Kubernetes.Namespace, Name: claims.Kubernetes.ServiceAccount.Name}
}
