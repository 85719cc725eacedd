package pack

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"
	"oras.land/oras-go/v2/content/oci"
	"sigs.k8s.io/yaml"
)

const checkout = "../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// emptyProgram is a small Go program for linux/amd64.
var emptyProgram = sync.OnceValue(func() string {
	dir := must(os.MkdirTemp("", "pawl-pack-"))
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600); err != nil {
		panic(err)
	}
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", "built", "main.go")
	build.Dir, build.Env, build.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64"), os.Stderr
	must(build.Output())
	return string(must(os.ReadFile(filepath.Join(dir, "built"))))
})

// standIn returns a folder with emptyProgram under both names, and a build record that says what is given.
// The record is edited, because compiling the runtime for another platform is slow.
func standIn(t *testing.T, goos, goarch, cgo string) string {
	t.Helper()
	dir := t.TempDir()
	edit := strings.NewReplacer("GOOS=linux", "GOOS="+goos, "GOARCH=amd64", "GOARCH="+goarch, "CGO_ENABLED=0", "CGO_ENABLED="+cgo)
	for _, name := range programs {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(edit.Replace(emptyProgram())), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func standInBinary(t *testing.T, goarch string) string {
	return filepath.Join(standIn(t, "linux", goarch, "0"), "pawl")
}

func TestImageArchiveDependsOnlyOnTheBinariesContent(t *testing.T) {
	amd64, arm64 := standInBinary(t, "amd64"), standInBinary(t, "arm64")
	path := filepath.Join(t.TempDir(), "image.tar")
	archive := func(binaries ...string) (*Image, []byte) {
		image := must(NewImage("v1.2.3", binaries))
		if err := image.WriteArchive(path); err != nil {
			t.Fatal(err)
		}
		return image, must(os.ReadFile(path))
	}
	_, first := archive(amd64, arm64)
	moved := amd64 + "-moved"
	err := errors.Join(os.Rename(amd64, moved), os.Chmod(moved, 0o400), os.Chtimes(moved, time.Time{}, time.Unix(1e9, 0)))
	if err != nil {
		t.Fatal(err)
	}
	image, second := archive(arm64, moved)
	if !bytes.Equal(first, second) {
		t.Error("two builds gave different archives")
	}
	// Another implementation reads the archive, and checks each digest as it copies.
	copied := must(oras.Copy(t.Context(), must(oci.NewFromTar(t.Context(), path)), "v1.2.3", memory.New(), "",
		oras.DefaultCopyOptions))
	if want := must(image.Digest()).String(); copied.Digest.String() != want {
		t.Errorf("the archive holds %s, want %s", copied.Digest, want)
	}
}

func TestPushedImageIsNonRootAndComplete(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	destination := must(ParseDestination(server.Listener.Addr().String() + "/team/pawl:1"))
	binaries := map[string]string{"amd64": standInBinary(t, "amd64"), "arm64": standInBinary(t, "arm64")}
	image := must(NewImage("v1.2.3", []string{binaries["amd64"], binaries["arm64"]}))
	if err := image.Push(t.Context(), destination); err != nil {
		t.Fatal(err)
	}
	byDigest := destination.Digest(must(image.Digest()).String())
	if err := validate.Index(must(remote.Index(byDigest))); err != nil {
		t.Fatal(err)
	}
	for arch, binary := range binaries {
		pulled := must(remote.Image(destination, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		config := must(pulled.ConfigFile()).Config
		if config.User != "65532:65532" {
			t.Errorf("%s runs as %q", arch, config.User)
		}
		files := readTar(t, mutate.Extract(pulled))
		program := files[config.Entrypoint[0][1:]]
		if program.mode != 0o755 || !bytes.Equal(program.content, must(os.ReadFile(binary))) {
			t.Errorf("the entry point for %s is not its binary, or has the mode %o", arch, program.mode)
		}
		if !bytes.Contains(files["etc/passwd"].content, []byte(config.User)) || files["tmp"].mode != 0o1777 {
			t.Errorf("the user of %s has no name or no /tmp", arch)
		}
		authorities := 0
		bundled := files["etc/ssl/certs/ca-certificates.crt"].content
		for block, rest := pem.Decode(bundled); block != nil; block, rest = pem.Decode(rest) {
			if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && certificate.IsCA {
				authorities++
			}
		}
		if authorities < 50 {
			t.Errorf("%s has %d certificate authorities", arch, authorities)
		}
	}
}

func readTar(t *testing.T, from io.ReadCloser) map[string]entry {
	t.Helper()
	defer from.Close()
	files := map[string]entry{}
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Clean(header.Name)] = entry{header.Name, header.Mode, must(io.ReadAll(archive))}
	}
}

func TestArchivesAreNamedByPlatformAndReproducible(t *testing.T) {
	folders := []string{standIn(t, "linux", "amd64", "0"), standIn(t, "linux", "arm64", "0")}
	out := t.TempDir()
	again := must(Archives(t.TempDir(), checkout, "v1.2.3", folders))
	must(Archives(out, checkout, "v1.2.3", folders))
	var want string
	for _, name := range []string{"pawl_1.2.3_linux_amd64.tar.gz", "pawl_1.2.3_linux_arm64.tar.gz"} {
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256(must(os.ReadFile(filepath.Join(out, name)))), name)
	}
	if got := string(must(os.ReadFile(filepath.Join(out, "checksums.txt")))); got != want || again != want {
		t.Errorf("checksums of two builds:\n%s%swant:\n%s", got, again, want)
	}
}

func TestGoReleaserPacksTheSameFiles(t *testing.T) {
	var config struct {
		Builds   []struct{ Binary string }
		Archives []struct{ Files []string }
	}
	if err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(checkout, ".goreleaser.yaml"))), &config); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, build := range config.Builds {
		got = append(got, build.Binary)
	}
	if got, want := append(got, config.Archives[0].Files...), slices.Concat(programs, documents); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUnfitInputIsRefused(t *testing.T) {
	folder := standIn(t, "linux", "amd64", "0")
	binary := filepath.Join(folder, "pawl")
	mixed := standIn(t, "linux", "arm64", "0")
	if err := os.WriteFile(filepath.Join(mixed, "pawl"), must(os.ReadFile(binary)), 0o700); err != nil {
		t.Fatal(err)
	}
	image := func(binaries ...string) error { _, err := NewImage("v1", binaries); return err }
	archives := func(folders ...string) error { _, err := Archives(t.TempDir(), checkout, "v1", folders); return err }
	destination := func(text string) error { _, err := ParseDestination(text); return err }
	for want, err := range map[string]error{
		"is not a Go program":                  image(filepath.Join(checkout, "LICENSE")),
		"CGO_ENABLED=0":                        image(filepath.Join(standIn(t, "linux", "amd64", "1"), "pawl")),
		"GOOS=linux":                           image(filepath.Join(standIn(t, "plan9", "amd64", "0"), "pawl")),
		"second binary for linux/amd64":        image(binary, binary),
		"second folder for linux/amd64":        archives(folder, folder),
		"both linux/amd64 and linux/arm64":     archives(mixed),
		`"team/pawl:1" is not REGISTRY`:        destination("team/pawl:1"),
		`"example.com/pawl" is not REGISTRY/N`: destination("example.com/pawl"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
