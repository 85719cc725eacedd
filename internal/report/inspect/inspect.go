// Package inspect reads what Pawl has done and is doing, with the user's own
// credentials. It writes nothing, needs no controller, and redacts all that it describes.
package inspect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
)

const (
	// parallelReads bounds the requests that are made at once for one release.
	parallelReads = 8
	// remotePatience is how long another cluster has for its first answer. The user's machine may have no route to it.
	remotePatience = 5 * time.Second
)

// Inspector reads the cluster that holds the declarations, and those that they name. It is safe for concurrent use.
type Inspector struct {
	api  client.Reader
	home *cluster.Client

	mutex   sync.Mutex
	remotes map[cluster.RemoteKey]remote
}

// remote is kept so that its releases share connections and discovery.
type remote struct {
	kubeconfig []byte
	*cluster.Cluster
}

// New prepares to read a cluster, and sends no request.
func New(config *rest.Config) (*Inspector, error) {
	scheme, err := apis.Scheme(apis.All(), fleetv1.AddToScheme, coordinationv1.AddToScheme)
	if err != nil {
		return nil, err
	}
	home, err := cluster.New(config)
	if err != nil {
		return nil, err
	}
	inspector := &Inspector{remotes: map[cluster.RemoteKey]remote{}}
	if inspector.home, err = home.As(cluster.Account{}); err != nil {
		return nil, err
	}
	inspector.api, err = client.New(config, client.Options{Scheme: scheme})
	return inspector, err
}

// reach returns a client for the cluster where a release runs.
func (i *Inspector) reach(ctx context.Context, intent *release.Intent) (*cluster.Client, error) {
	if intent.Remote == nil {
		return i.home, nil
	}
	key := cluster.RemoteKey{Namespace: intent.Owner.Namespace, Secret: intent.Remote.Secret, Key: intent.Remote.Key}
	secret, err := i.home.Core.Secrets(key.Namespace).Get(ctx, key.Secret, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig of the release's cluster: %w", err)
	}
	there, err := i.visit(key, secret.Data[key.Key])
	if errors.Is(err, cluster.ErrUntrustedKubeconfig) {
		return nil, fmt.Errorf("the kubeconfig in Secret %s/%s runs a program or names a file, which is not done on your machine; use helm and kubectl in that cluster", key.Namespace, key.Secret)
	} else if err != nil {
		return nil, fmt.Errorf("key %s of Secret %s/%s: %w", key.Key, key.Namespace, key.Secret, err)
	}
	own, err := there.As(cluster.Account{})
	if err != nil {
		return nil, err
	}
	if account := intent.Target; account.Optional {
		_, err := own.Core.ServiceAccounts(account.Namespace).Get(ctx, account.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return own, nil
		}
	}
	return there.As(intent.Target.Account)
}

func (i *Inspector) visit(key cluster.RemoteKey, kubeconfig []byte) (*cluster.Cluster, error) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if known, found := i.remotes[key]; found && bytes.Equal(known.kubeconfig, kubeconfig) {
		return known.Cluster, nil
	}
	visited, err := cluster.Visit(kubeconfig)
	if err == nil {
		i.remotes[key] = remote{kubeconfig, visited}
	}
	return visited, err
}
