package records

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Driver says which kind of object holds a release's records.
type Driver string

// The drivers. The zero Driver is Helm's default.
const (
	Secrets    Driver = ""
	ConfigMaps Driver = "configmap"
)

// Kind returns the kind of the driver's records.
func (d Driver) Kind() string {
	if d == ConfigMaps {
		return "ConfigMap"
	}
	return "Secret"
}

func (d Driver) resource() schema.GroupVersionResource {
	if d == ConfigMaps {
		return corev1.SchemeGroupVersion.WithResource("configmaps")
	}
	return corev1.SchemeGroupVersion.WithResource("secrets")
}

// Location says where the records of a release are.
type Location struct {
	Driver          Driver
	Namespace, Name string
}

// bodies reads and writes whole records. All else needs only their metadata.
type bodies interface {
	get(ctx context.Context, name string) (metav1.ObjectMeta, []byte, error)
	// put creates the record if meta has no UID, and otherwise replaces it.
	put(ctx context.Context, meta metav1.ObjectMeta, data []byte) (metav1.ObjectMeta, error)
}

type secretBodies struct{ client corev1client.SecretInterface }

func (b secretBodies) get(ctx context.Context, name string) (metav1.ObjectMeta, []byte, error) {
	secret, err := b.client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, nil, err
	}
	return secret.ObjectMeta, secret.Data[dataKey], nil
}

func (b secretBodies) put(ctx context.Context, meta metav1.ObjectMeta, data []byte) (metav1.ObjectMeta, error) {
	return createOrUpdate(ctx, b.client, &corev1.Secret{ObjectMeta: meta, Type: secretType, Data: map[string][]byte{dataKey: data}})
}

type configMapBodies struct {
	client corev1client.ConfigMapInterface
}

func (b configMapBodies) get(ctx context.Context, name string) (metav1.ObjectMeta, []byte, error) {
	configMap, err := b.client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, nil, err
	}
	return configMap.ObjectMeta, []byte(configMap.Data[dataKey]), nil
}

func (b configMapBodies) put(ctx context.Context, meta metav1.ObjectMeta, data []byte) (metav1.ObjectMeta, error) {
	return createOrUpdate(ctx, b.client, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{dataKey: string(data)}})
}

type writer[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func createOrUpdate[T metav1.ObjectMetaAccessor](ctx context.Context, client writer[T], object T) (_ metav1.ObjectMeta, err error) {
	if object.GetObjectMeta().GetUID() == "" {
		object, err = client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		object, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return *object.GetObjectMeta().(*metav1.ObjectMeta), nil
}
