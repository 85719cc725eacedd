package pack

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	// user is numeric, because a kubelet can check runAsNonRoot only against a number.
	user       = "65532:65532"
	entrypoint = "/usr/local/bin/pawl"
)

// Image is the controller's image for one or more platforms. It has no base image.
type Image struct {
	index   v1.ImageIndex
	version string
}

// NewImage makes an image from pawl binaries, one for each platform.
func NewImage(version string, binaries []string) (*Image, error) {
	base, err := newLayer(baseEntries())
	if err != nil {
		return nil, err
	}
	byArch := map[string]v1.Image{}
	for _, path := range binaries {
		built, err := readProgram(path)
		switch {
		case err != nil:
			return nil, err
		case built.os != "linux":
			return nil, fmt.Errorf("%s is for %s; build it with GOOS=linux", path, built.os)
		case built.cgo:
			return nil, fmt.Errorf("%s may need a C library, and the image has none; build it with CGO_ENABLED=0", path)
		case byArch[built.arch] != nil:
			return nil, fmt.Errorf("%s is the second binary for %s; give one for each platform", path, built.platform())
		}
		if byArch[built.arch], err = platformImage(base, built, version); err != nil {
			return nil, err
		}
	}
	index := v1.ImageIndex(empty.Index)
	for _, arch := range slices.Sorted(maps.Keys(byArch)) {
		platform := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: byArch[arch], Descriptor: platform})
	}
	return &Image{index, version}, nil
}

func platformImage(base v1.Layer, built program, version string) (v1.Image, error) {
	top, err := newLayer([]entry{
		{name: "usr/", mode: 0o755}, {name: "usr/local/", mode: 0o755}, {name: "usr/local/bin/", mode: 0o755},
		{entrypoint[1:], 0o755, built.content},
	})
	if err != nil {
		return nil, err
	}
	blank := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(blank, &v1.ConfigFile{
		OS: built.os, Architecture: built.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: user, Entrypoint: []string{entrypoint}, Env: []string{"PATH=/usr/local/bin"}, WorkingDir: "/",
			Labels: map[string]string{
				ocispec.AnnotationTitle: "pawl", ocispec.AnnotationVersion: version, ocispec.AnnotationLicenses: "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, top)
}

func baseEntries() []entry {
	var authorities []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that an authority is trusted only up to a date.
		if root.Constraint == nil {
			authorities = append(authorities, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return []entry{
		{name: "etc/", mode: 0o755},
		{"etc/group", 0o644, []byte("root:x:0:\npawl:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:/sbin/nologin\npawl:x:" + user + "::/tmp:/sbin/nologin\n")},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, authorities},
		{name: "tmp/", mode: 0o1777},
	}
}

func newLayer(entries []entry) (v1.Layer, error) {
	var content bytes.Buffer
	if err := writeTar(&content, entries); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// Digest identifies the image, in an archive and in a registry alike.
func (i *Image) Digest() (v1.Hash, error) { return i.index.Digest() }

// WriteArchive saves the image as a tar file of an OCI layout, tagged with its version.
func (i *Image) WriteArchive(path string) error {
	dir, err := os.MkdirTemp("", "pawl-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tagged := v1.Descriptor{Annotations: map[string]string{ocispec.AnnotationRefName: strings.ReplaceAll(i.version, "+", "_")}}
	top := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: i.index, Descriptor: tagged})
	if _, err := layout.Write(dir, top); err != nil {
		return err
	}
	var entries []entry
	files := os.DirFS(dir)
	err = fs.WalkDir(files, ".", func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		entries = append(entries, entry{name, 0o644, content})
		return err
	})
	if err != nil {
		return err
	}
	return writeFile(path, func(file io.Writer) error { return writeTar(file, entries) })
}

// ParseDestination reads REGISTRY/NAME:TAG. It assumes neither a registry nor a tag.
func ParseDestination(text string) (name.Tag, error) {
	tag, err := name.NewTag(text, name.StrictValidation)
	if err != nil {
		return tag, fmt.Errorf("%q is not REGISTRY/NAME:TAG, as in registry.example.com/pawl:1", text)
	}
	return tag, nil
}

// Push uploads the image with the credentials that docker login or podman login has stored.
func (i *Image) Push(ctx context.Context, destination name.Tag) error {
	err := remote.WriteIndex(destination, i.index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return fmt.Errorf("push to %s: %w", destination, err)
	}
	return nil
}
