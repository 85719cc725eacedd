package sourcetest

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Registry is an OCI registry that speaks plain HTTP. It is safe for concurrent use.
type Registry struct {
	// URL is oci://127.0.0.1:PORT/charts.
	URL string

	// Handler lets a test put the registry behind a server of its own, such as one that wants a login.
	http.Handler

	t testing.TB
}

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{t: t, Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = "oci://" + server.Listener.Addr().String() + "/charts"
	return r
}

// Push publishes a version in the form that `helm push` gives it, or replaces it.
func (r *Registry) Push(name, version string, archive []byte) {
	r.t.Helper()
	config := r.encode(map[string]string{"apiVersion": "v2", "name": name, "version": version})
	manifest := r.encode(ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		Config:      r.pushBlob(name, "application/vnd.cncf.helm.config.v1+json", config),
		Layers:      []ocispec.Descriptor{r.pushBlob(name, "application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)},
		Annotations: map[string]string{ocispec.AnnotationTitle: name, ocispec.AnnotationVersion: version},
	})
	r.create(http.MethodPut, name+"/manifests/"+strings.ReplaceAll(version, "+", "_"), ocispec.MediaTypeImageManifest, manifest)
}

func (r *Registry) pushBlob(name, mediaType string, data []byte) ocispec.Descriptor {
	r.t.Helper()
	descriptor := content.NewDescriptorFromBytes(mediaType, data)
	r.create(http.MethodPost, name+"/blobs/uploads/?digest="+descriptor.Digest.String(), "application/octet-stream", data)
	return descriptor
}

func (r *Registry) create(method, path, mediaType string, data []byte) {
	r.t.Helper()
	request := httptest.NewRequest(method, "/v2/charts/"+path, bytes.NewReader(data))
	request.Header.Set("Content-Type", mediaType)
	reply := httptest.NewRecorder()
	r.ServeHTTP(reply, request)
	if reply.Code != http.StatusCreated {
		r.t.Fatalf("%s %s: %d %s", method, path, reply.Code, reply.Body)
	}
}

func (r *Registry) encode(value any) []byte {
	r.t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		r.t.Fatal(err)
	}
	return data
}
