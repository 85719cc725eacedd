package source

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"pawl.dev/pawl/internal/fault"
)

const (
	mediaTypeChart       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	mediaTypeLegacyChart = "application/tar+gzip"

	maxManifestBytes = 4 << 20
	maxTagListBytes  = 8 << 20
	maxTagListPages  = 1000
)

// manifest is what a tag or digest resolves to.
type manifest struct {
	layer   ocispec.Descriptor
	version string
}

func (m manifest) size() int64 { return int64(len(m.layer.Digest) + len(m.version)) }

// tagList holds the tags that are versions, with "+" restored.
type tagList struct {
	versions []string
	bytes    int64
}

func (l tagList) size() int64 { return l.bytes }

// fromRegistry pulls chart. If it has no tag or digest, versions chooses one.
func (r *retrieval) fromRegistry(ctx context.Context, chart artifact, versions selector, want pin) (Archive, error) {
	resolved, err := r.resolve(ctx, chart, versions, r.since)
	if err == nil && resolved.cached && !chart.byDigest() && want.check("", resolved.value.layer.Digest.String()) != nil {
		// The tag may have moved to the pinned content.
		resolved, err = r.resolve(ctx, chart, versions, resolved.checked)
	}
	if err != nil {
		return Archive{}, err
	}
	layer := resolved.value.layer
	if err := want.check("the archive of "+chart.String(), layer.Digest.String()); err != nil {
		return Archive{}, err
	}
	found, err := load(ctx, r.cache, r.key("layer", chart.at(layer.Digest.String()).String()), anyAge,
		func(ctx context.Context, _ Archive) (Archive, error) { return r.pullLayer(ctx, chart, layer) })
	if err != nil {
		return Archive{}, err
	}
	found.value.Version = resolved.value.version
	return found.value, nil
}

func (r *retrieval) resolve(ctx context.Context, chart artifact, versions selector, since time.Time) (loaded[manifest], error) {
	switch {
	case chart.byDigest():
		since = anyAge
	case chart.Reference != "":
	case versions.exact != nil:
		chart = chart.at(tagOfVersion(versions.text))
	default:
		tags, err := r.loadTags(ctx, chart, since)
		if err != nil {
			return loaded[manifest]{}, err
		}
		chosen := versions.choose(tags.versions)
		if chosen < 0 {
			return loaded[manifest]{}, versions.notFound(chart.String(), tags.versions)
		}
		chart = chart.at(tagOfVersion(tags.versions[chosen]))
	}
	return load(ctx, r.cache, r.key("manifest", chart.String()), since, func(ctx context.Context, _ manifest) (manifest, error) {
		found, err := r.pullManifest(ctx, chart)
		if fault.ReasonOf(err) == ReasonChartNotFound {
			return r.pullEquivalent(ctx, chart, err)
		}
		return found, err
	})
}

// pullEquivalent looks for a missing tag's version under another spelling, such
// as v1.2.3 for 1.2.3, and otherwise says which versions exist.
func (r *retrieval) pullEquivalent(ctx context.Context, chart artifact, missing error) (manifest, error) {
	versions, err := parseSelector(versionOfTag(chart.Reference))
	if err != nil || versions.exact == nil {
		return manifest{}, missing
	}
	tags, err := r.loadTags(ctx, chart.at(""), r.cache.now())
	if err != nil {
		// Some accounts may pull but not list.
		return manifest{}, missing
	}
	chosen := versions.choose(tags.versions)
	if chosen < 0 {
		return manifest{}, versions.notFound(chart.at("").String(), tags.versions)
	}
	return r.pullManifest(ctx, chart.at(tagOfVersion(tags.versions[chosen])))
}

func (r *retrieval) loadTags(ctx context.Context, chart artifact, since time.Time) (tagList, error) {
	found, err := load(ctx, r.cache, r.key("tags", chart.String()), since, func(ctx context.Context, _ tagList) (tagList, error) {
		subject := "the tag list of " + chart.String()
		var list tagList
		err := r.open(chart).Tags(ctx, "", func(page []string) error {
			for _, tag := range page {
				// A tag such as 20240101 would otherwise pass for the highest version.
				if version := versionOfTag(tag); fullVersion(version) != nil {
					list.versions = append(list.versions, version)
					list.bytes += int64(len(version)) + stringOverhead
				}
			}
			if list.bytes > maxTagListBytes {
				return tooLarge(subject, maxTagListBytes)
			}
			return nil
		})
		if errors.Is(err, errdef.ErrTooManyPages) {
			return tagList{}, fault.Transient(ReasonSourceTooLarge,
				"%s has more than %d pages; set an exact version", subject, maxTagListPages)
		}
		if err != nil {
			return tagList{}, r.explain(subject, chart, err)
		}
		return list, nil
	})
	return found.value, err
}

func (r *retrieval) pullManifest(ctx context.Context, chart artifact) (manifest, error) {
	subject := "the manifest of " + chart.String()
	descriptor, body, err := r.open(chart).FetchReference(ctx, chart.Reference)
	if err != nil {
		return manifest{}, r.explain(chart.String(), chart, err)
	}
	defer body.Close()
	data, err := io.ReadAll(&boundedReader{source: body, left: maxManifestBytes, excess: tooLarge(subject, maxManifestBytes)})
	if err != nil {
		return manifest{}, r.explain(subject, chart, err)
	}
	if err := registryPin(descriptor.Digest).check(subject, descriptor.Digest.Algorithm().FromBytes(data).String()); err != nil {
		return manifest{}, err
	}

	var decoded ocispec.Manifest
	err = json.Unmarshal(data, &decoded)
	at := slices.IndexFunc(decoded.Layers, func(layer ocispec.Descriptor) bool {
		return (layer.MediaType == mediaTypeChart || layer.MediaType == mediaTypeLegacyChart) && isSHA256(layer.Digest.String())
	})
	if err != nil || at < 0 {
		return manifest{}, fault.Transient(ReasonSourceInvalid,
			"%s is not a Helm chart; check that it is not an image, and publish it with `helm push`", chart)
	}
	found := manifest{layer: ocispec.Descriptor{Digest: decoded.Layers[at].Digest, Size: decoded.Layers[at].Size}}
	for _, version := range []string{versionOfTag(chart.Reference), decoded.Annotations[ocispec.AnnotationVersion]} {
		if fullVersion(version) != nil {
			found.version = version
			break
		}
	}
	return found, nil
}

func (r *retrieval) pullLayer(ctx context.Context, chart artifact, layer ocispec.Descriptor) (Archive, error) {
	subject, limit := "the archive of "+chart.String(), r.options.MaxArchiveBytes
	if layer.Size > limit {
		return Archive{}, tooLarge(subject, limit)
	}
	body, err := r.open(chart).Blobs().Fetch(ctx, layer)
	if err != nil {
		return Archive{}, r.explain(subject, chart, err)
	}
	defer body.Close()
	bounded := &boundedReader{source: body, left: limit, excess: tooLarge(subject, limit)}
	archive, err := readArchive(subject, bounded, registryPin(layer.Digest))
	if err != nil {
		return Archive{}, r.explain(subject, chart, err)
	}
	return archive, nil
}

func (r *retrieval) open(chart artifact) *remote.Repository {
	return &remote.Repository{
		Client:           r.client.registry,
		Reference:        registry.Reference(chart),
		PlainHTTP:        r.client.plainHTTP,
		MaxMetadataBytes: maxManifestBytes,
		TagListMaxPages:  maxTagListPages,
	}
}

func (r *retrieval) explain(subject string, chart artifact, err error) error {
	return r.client.explain(subject, r.client.registryOrigin(chart.Registry), err)
}
