package fluxside

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
)

const fieldOwner = client.FieldOwner("source-controller")

// Sources stands in for source-controller. It serves artifacts on loopback, and reports them in the status of sources.
type Sources struct {
	client client.WithWatch
	server *httptest.Server
	// archives has the bytes that are served, by path.
	archives sync.Map
}

// NewSources serves until ctx ends. The client's scheme must have the types of source-controller.
func NewSources(ctx context.Context, c client.WithWatch) *Sources {
	s := &Sources{client: c}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if archive, found := s.archives.Load(request.URL.Path); found {
			_, _ = w.Write(archive.([]byte))
		} else {
			http.NotFound(w, request)
		}
	}))
	context.AfterFunc(ctx, s.server.Close)
	return s
}

// Store serves an archive, and returns the artifact that describes it.
func (s *Sources) Store(revision string, archive []byte) sourcev1.Artifact {
	sum := digest.FromBytes(archive)
	path := "/" + sum.Encoded() + ".tar.gz"
	s.archives.Store(path, archive)
	return sourcev1.Artifact{URL: s.server.URL + path, Digest: sum.String(), Revision: revision}
}

// Push gives an OCIRepository a chart under a tag, and returns the digest that a registry has for it, which is not the archive's.
func (s *Sources) Push(ctx context.Context, key client.ObjectKey, tag string, archive []byte) (digest.Digest, error) {
	manifest := digest.FromString("manifest of " + digest.FromBytes(archive).String())
	return manifest, s.Offer(ctx, sourcev1.OCIRepositoryKind, key, s.Store(tag+"@"+manifest.String(), archive))
}

// Offer makes an OCIRepository or ExternalArtifact report an artifact, and creates it if need be.
func (s *Sources) Offer(ctx context.Context, kind string, key client.ObjectKey, artifact sourcev1.Artifact) error {
	source := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	if kind == sourcev1.OCIRepositoryKind {
		source.Object["spec"] = map[string]any{"interval": "1h", "url": "oci://127.0.0.1/" + key.Name}
	}
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(kind))
	source.SetNamespace(key.Namespace)
	source.SetName(key.Name)
	if err := s.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(source), fieldOwner); err != nil {
		return fmt.Errorf("apply %s %s: %w", kind, key, err)
	}
	return s.report(ctx, source, &artifact, "")
}

// report writes a source's status, with an artifact or else with the trouble that keeps it from having one.
func (s *Sources) report(ctx context.Context, source client.Object, artifact *sourcev1.Artifact, trouble string) error {
	now := metav1.NewTime(time.Now())
	ready := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: "Failed", Message: trouble,
		ObservedGeneration: source.GetGeneration(), LastTransitionTime: now,
	}
	status := map[string]any{"conditions": []*metav1.Condition{&ready}}
	if artifact != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Succeeded", "serving "+artifact.Revision
		status["observedGeneration"] = source.GetGeneration()
		status["artifact"] = map[string]any{
			"url": artifact.URL, "digest": artifact.Digest, "revision": artifact.Revision,
			"path": source.GetName(), "lastUpdateTime": now,
		}
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	return s.client.Status().Patch(ctx, source, client.RawPatch(types.MergePatchType, patch), fieldOwner)
}
