package source

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// manifest is what a tag or digest resolves to. Its layer is empty if that is no chart.
type manifest struct {
	// tag is where it was found, which may be another spelling of the one that it is cached under.
	tag     string
	digest  digest.Digest
	layer   ocispec.Descriptor
	version string
}

func (m manifest) size() int64 { return int64(len(m.digest) + len(m.layer.Digest) + len(m.version)) }

func (m manifest) isChart() bool { return m.layer.Digest != "" }

// loadManifest asks with HEAD whether a tag has moved, since registries count each GET as a pull.
func (r *retrieval) loadManifest(ctx context.Context, chart artifact, since time.Time) (loaded[manifest], error) {
	if chart.byDigest() {
		since = anyAge
	}
	pull := func(ctx context.Context, stale manifest) (manifest, error) {
		if stale.digest != "" {
			current, err := r.open(chart).Resolve(ctx, stale.tag)
			if err == nil && current.Digest == stale.digest {
				return stale, nil
			}
			// A registry that does not serve HEAD gets a GET.
			if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok && isOverload(refusal.StatusCode) {
				return manifest{}, r.explain(chart.String(), chart, err)
			}
		}
		tries := maxManifestsTried
		found, err := r.pullManifest(ctx, chart, &tries)
		found.tag = chart.Reference
		if version := versionOfTag(chart.Reference); fullVersion(version) != nil {
			found.version = version
		}
		return found, err
	}
	return load(ctx, r.cache, r.key("manifest", chart.String()), since, bounded(r.transferOf(chart, chart.String()), pull))
}

func isOverload(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

// pullManifest looks through an image index for a chart, with so many more requests at most.
func (r *retrieval) pullManifest(ctx context.Context, chart artifact, tries *int) (manifest, error) {
	subject := "the manifest of " + chart.String()
	descriptor, body, err := r.open(chart).FetchReference(ctx, chart.Reference)
	if err != nil {
		return manifest{}, r.explain(chart.String(), chart, err)
	}
	data, err := r.readAll(subject, body, -1, maxManifestBytes)
	if body.Close(); err != nil {
		return manifest{}, r.explain(subject, chart, err)
	}
	if err := registryPin(descriptor.Digest).check(subject, descriptor.Digest.Algorithm().FromBytes(data).String()); err != nil {
		return manifest{}, err
	}
	var decoded struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if json.Unmarshal(data, &decoded) != nil {
		return manifest{}, notAChart(chart)
	}
	found := manifest{digest: descriptor.Digest}
	if version := decoded.Annotations[ocispec.AnnotationVersion]; fullVersion(version) != nil {
		found.version = version
	}
	for _, layer := range decoded.Layers {
		if (layer.MediaType == mediaTypeChart || layer.MediaType == mediaTypeLegacyChart) && isSHA256(layer.Digest.String()) {
			found.layer = ocispec.Descriptor{Digest: layer.Digest, Size: layer.Size}
			return found, nil
		}
	}
	slices.SortStableFunc(decoded.Manifests, func(a, b ocispec.Descriptor) int { return likeness(b, chart) - likeness(a, chart) })
	for _, entry := range decoded.Manifests {
		if *tries--; *tries < 0 || !isSHA256(entry.Digest.String()) {
			break
		}
		inner, err := r.pullManifest(ctx, chart.at(entry.Digest.String()), tries)
		if err != nil || inner.isChart() {
			inner.digest = found.digest
			return inner, err
		}
	}
	return found, nil
}

// likeness counts the signs that an entry of an image index is the chart.
func likeness(entry ocispec.Descriptor, chart artifact) (signs int) {
	for _, sign := range []bool{
		entry.ArtifactType == mediaTypeConfig, entry.Platform == nil,
		entry.Annotations[ocispec.AnnotationTitle] == path.Base(chart.Repository),
	} {
		if sign {
			signs++
		}
	}
	return signs
}
