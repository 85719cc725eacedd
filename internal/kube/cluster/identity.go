package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
