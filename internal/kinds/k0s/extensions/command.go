package extensions

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/internal/kinds/k0s"
)

// ReadRepositories returns those of the ClusterConfig object, for a command that runs no generator. There are none if it cannot be seen.
func ReadRepositories(ctx context.Context, connection *rest.Config) (k0s.RepositoryList, error) {
	api, err := dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	found, _, err := object{api}.read(ctx, time.Now())
	if errors.Is(err, errNoObject) || errors.Is(err, errNoHelm) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return found.repositories, nil
}
