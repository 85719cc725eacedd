package source

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"pawl.dev/pawl/internal/fault"
)

const (
	mediaTypeConfig      = "application/vnd.cncf.helm.config.v1+json"
	mediaTypeChart       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	mediaTypeLegacyChart = "application/tar+gzip"

	maxManifestBytes = 4 << 20
	maxTagListBytes  = 8 << 20
	maxTagListPages  = 1000
	// maxManifestsTried bounds the search for a chart among images, in a range or in an image index.
	maxManifestsTried = 32
)

// tagList holds the tags that are versions, with "+" restored.
type tagList struct {
	versions []string
	bytes    int64
}

func (l tagList) size() int64 { return l.bytes }

// fromRegistry pulls chart. If it has no tag or digest, versions chooses one.
func (r *retrieval) fromRegistry(ctx context.Context, chart artifact, versions selector, want pin) (Archive, error) {
	if chart.hasMovingTag() && want.digest != "" {
		// The archive is there for as long as the registry keeps it, wherever the tag is now.
		archive, err := r.loadLayer(ctx, chart, ocispec.Descriptor{Digest: digest.Digest(want.digest), Size: -1})
		if fault.ReasonOf(err) != ReasonChartNotFound {
			return archive, err
		}
	}
	// An index may list the digest of the manifest.
	meets := func(m manifest) bool {
		return want.check("", m.layer.Digest.String()) == nil || want.digest == m.digest.String()
	}
	resolved, err := r.resolve(ctx, chart, versions, r.since)
	if err == nil && resolved.cached && !chart.byDigest() && !meets(resolved.value) {
		// The tag may have moved to the pinned content.
		resolved, err = r.resolve(ctx, chart, versions, resolved.checked)
	}
	if err != nil {
		return Archive{}, err
	}
	if !meets(resolved.value) {
		if err = want.check("the archive of "+chart.String(), resolved.value.layer.Digest.String()); chart.hasMovingTag() {
			err = unlisted{err}
		}
		return Archive{}, err
	}
	archive, err := r.loadLayer(ctx, chart, resolved.value.layer)
	archive.Version = resolved.value.version
	return archive, err
}

// fromFormerTag pulls the version that a moving tag had, from that tag or from the version's own.
func (r *retrieval) fromFormerTag(ctx context.Context, chart artifact, version string) (Archive, error) {
	archive, err := r.fromRegistry(ctx, chart, selector{}, pin{})
	if err != nil || archive.Version == version || archive.Version == "" {
		return archive, err
	}
	archive, err = r.fromRegistry(ctx, chart.at(tagOfVersion(version)), selector{}, pin{})
	if fault.ReasonOf(err) == ReasonChartNotFound {
		err = unlisted{err}
	}
	return archive, err
}

func (r *retrieval) resolve(ctx context.Context, chart artifact, versions selector, since time.Time) (loaded[manifest], error) {
	switch {
	case chart.Reference != "":
	case versions.exact != nil:
		chart = chart.at(tagOfVersion(versions.text))
	default:
		return r.resolveRange(ctx, chart, versions, since)
	}
	found, err := r.loadManifest(ctx, chart, since)
	if fault.ReasonOf(err) == ReasonChartNotFound || err == nil && !found.value.isChart() {
		return r.resolveEquivalent(ctx, chart, since, cmp.Or(err, notAChart(chart)))
	}
	return found, err
}

func notAChart(chart artifact) error {
	return fault.Transient(ReasonSourceInvalid,
		"%s is not a Helm chart; check that it is not an image, and publish it with `helm push`", chart)
}

// resolveRange passes over the images that share the repository.
func (r *retrieval) resolveRange(ctx context.Context, chart artifact, versions selector, since time.Time) (loaded[manifest], error) {
	tags, err := r.loadTags(ctx, chart, since)
	if err != nil {
		return loaded[manifest]{}, err
	}
	// A tag such as 20240101 would pass for the highest version.
	full := slices.DeleteFunc(slices.Clone(tags.versions), func(tag string) bool { return fullVersion(tag) == nil })
	// Helm sees no tag that starts with v, so a repository can have more images there than can be tried.
	plain := slices.DeleteFunc(slices.Clone(full), func(tag string) bool {
		return strings.HasPrefix(tag, "v") && tag[1:] != strings.TrimPrefix(versions.inUse, "v")
	})
	asSpelled := slices.DeleteFunc(slices.Clone(tags.versions), func(tag string) bool { return tag != versions.text })
	var images []string
	for _, candidates := range [][]string{slices.Clone(full), plain, asSpelled} {
		for range maxManifestsTried {
			candidates = slices.DeleteFunc(candidates, func(tag string) bool { return slices.Contains(images, tag) })
			chosen := versions.choose(candidates)
			if chosen < 0 {
				break
			}
			found, err := r.loadManifest(ctx, chart.at(tagOfVersion(candidates[chosen])), since)
			if err != nil || found.value.isChart() {
				found.value.version = candidates[chosen]
				return found, err
			}
			images = append(images, candidates[chosen])
		}
	}
	if len(images) > 0 {
		return loaded[manifest]{}, notAChart(chart.at(tagOfVersion(images[0])))
	}
	return loaded[manifest]{}, versions.notFound(chart.String(), full)
}

// resolveEquivalent looks for a missing tag's version under another spelling, such
// as v1.2.3 for 1.2.3, and otherwise says which versions exist.
func (r *retrieval) resolveEquivalent(ctx context.Context, chart artifact, since time.Time, missing error) (loaded[manifest], error) {
	versions, err := parseSelector(versionOfTag(chart.Reference))
	if err != nil || versions.exact == nil {
		return loaded[manifest]{}, missing
	}
	tags, err := r.loadTags(ctx, chart.at(""), r.cache.now())
	if err != nil {
		// Some accounts may pull but not list.
		return loaded[manifest]{}, missing
	}
	others := slices.DeleteFunc(slices.Clone(tags.versions), func(tag string) bool {
		return tag == versions.text || fullVersion(tag) == nil
	})
	switch chosen := versions.choose(others); {
	case chosen >= 0:
		found, err := r.loadManifest(ctx, chart.at(tagOfVersion(others[chosen])), since)
		if err == nil && !found.value.isChart() {
			return found, missing
		} else if err == nil {
			r.cache.put(r.key("manifest", chart.String()), found.value)
		}
		return found, err
	case slices.Contains(tags.versions, versions.text):
		return loaded[manifest]{}, missing
	}
	return loaded[manifest]{}, versions.notFound(chart.at("").String(), others)
}

func (r *retrieval) loadTags(ctx context.Context, chart artifact, since time.Time) (tagList, error) {
	subject := "the tag list of " + chart.String()
	pull := func(ctx context.Context, _ tagList) (list tagList, err error) {
		err = r.open(chart).Tags(ctx, "", func(page []string) error {
			for _, tag := range page {
				if _, err := semver.NewVersion(versionOfTag(tag)); err == nil {
					list.versions = append(list.versions, versionOfTag(tag))
					list.bytes += int64(len(tag)) + stringOverhead
				}
			}
			if list.bytes > maxTagListBytes {
				return tooLarge(subject, maxTagListBytes)
			}
			return r.client.room.Need(list.bytes, maxTagListBytes)
		})
		if errors.Is(err, errdef.ErrTooManyPages) {
			return tagList{}, fault.Transient(ReasonSourceTooLarge,
				"%s has more than %d pages; set an exact version", subject, maxTagListPages)
		}
		if err != nil {
			return tagList{}, r.explain(subject, chart, err)
		}
		return list, nil
	}
	found, err := load(ctx, r.cache, r.key("tags", chart.String()), since, bounded(r.transferOf(chart, subject), pull))
	return found.value, err
}

// loadLayer takes a negative size for one that is not known.
func (r *retrieval) loadLayer(ctx context.Context, chart artifact, layer ocispec.Descriptor) (Archive, error) {
	subject, limit := "the archive of "+chart.String(), r.options.MaxArchiveBytes
	pull := func(ctx context.Context, _ Archive) (archive Archive, err error) {
		if layer.Size < 0 {
			if layer, err = r.open(chart).Blobs().Resolve(ctx, layer.Digest.String()); err != nil {
				return Archive{}, r.explain(subject, chart, err)
			}
		}
		if layer.Size > limit {
			return Archive{}, tooLarge(subject, limit)
		}
		body, err := r.open(chart).Blobs().Fetch(ctx, layer)
		if err == nil {
			defer body.Close()
			archive, err = r.readArchive(subject, body, layer.Size, registryPin(layer.Digest))
		}
		if err != nil {
			return Archive{}, r.explain(subject, chart, err)
		}
		return archive, nil
	}
	key := r.key("layer", chart.at(layer.Digest.String()).String())
	found, err := load(ctx, r.cache, key, anyAge, bounded(r.transferOf(chart, subject), pull))
	return found.value, err
}

func (r *retrieval) transferOf(chart artifact, subject string) transfer {
	return r.transfer(&url.URL{Scheme: schemeOCI, Host: chart.Registry, Path: "/" + chart.Repository}, subject)
}

func (r *retrieval) open(chart artifact) *remote.Repository {
	return &remote.Repository{
		Client:           r.client.forRegistry(chart.Repository),
		Reference:        registry.Reference(chart),
		PlainHTTP:        r.client.plainHTTP,
		MaxMetadataBytes: maxManifestBytes,
		TagListMaxPages:  maxTagListPages,
	}
}

func (r *retrieval) explain(subject string, chart artifact, err error) error {
	return r.client.explain(subject, r.client.registryOrigin(chart.Registry), err)
}
