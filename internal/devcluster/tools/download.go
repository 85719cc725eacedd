package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"pawl.dev/pawl/internal/fault"
)

const (
	maxChecksumBytes = 1 << 20
	maxProgramBytes  = 1 << 30
)

// fetchOfficial installs wanted from its project's own download.
func (c cache) fetchOfficial(ctx context.Context, wanted tool, staging string) error {
	source := wanted.download
	if source == nil {
		return fault.Permanent(ReasonFetchFailed,
			"%s has no official build for this system; install micromamba, or put a build of version %s at %s",
			wanted.binary, wanted.version, c.path(wanted))
	}
	fmt.Fprintf(c.progress, "Downloading %s\n", source.url)
	var checksums bytes.Buffer
	if err := c.copyURL(ctx, &checksums, source.checksumURL, maxChecksumBytes, io.Discard); err != nil {
		return downloadFailed(source.checksumURL, err)
	}
	published, found := findChecksum(checksums.String(), path.Base(source.url))
	if !found {
		return downloadFailed(source.checksumURL, fmt.Errorf("it holds no SHA-256 for %s", path.Base(source.url)))
	}

	staged := filepath.Join(staging, "download")
	digest := sha256.New()
	err := writeProgram(staged, func(file io.Writer) error {
		return c.copyURL(ctx, io.MultiWriter(file, digest), source.url, maxProgramBytes, c.progress)
	})
	if err != nil {
		return downloadFailed(source.url, err)
	}
	if actual := digest.Sum(nil); !bytes.Equal(actual, published) {
		return fault.Transient(ReasonChecksumMismatch,
			"%s has SHA-256 %x, but %x is published; it was discarded, so try again, and check any proxy if this repeats",
			source.url, actual, published)
	}

	if source.member != "" {
		archive := staged
		staged = filepath.Join(staging, "extracted")
		if err := writeProgram(staged, func(file io.Writer) error { return extract(file, archive, source.member) }); err != nil {
			return fault.Permanent(ReasonFetchFailed, "cannot unpack %s: %w; install micromamba, or put the program at %s",
				source.url, err, c.path(wanted))
		}
	}
	return c.install(wanted, staged)
}

func downloadFailed(url string, err error) error {
	return fault.Transient(ReasonFetchFailed,
		"cannot download %s: %w; check the network and try again, or install micromamba", url, err)
}

func (c cache) copyURL(ctx context.Context, to io.Writer, url string, limit int64, progress io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(c.stallLimit, func() { cancel(fmt.Errorf("nothing arrived for %s", c.stallLimit)) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	counter := &meter{out: progress, total: response.ContentLength, onData: func() { stall.Reset(c.stallLimit) }}
	size, err := io.Copy(io.MultiWriter(to, counter), io.LimitReader(response.Body, limit+1))
	if size > limit {
		return fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return err
}

// meter prints a line for each quarter of a download, or for every 16 MiB if
// the size is unknown. Whole lines suit a log as well as a terminal.
type meter struct {
	out             io.Writer
	total, received int64
	onData          func()
}

func (m *meter) Write(data []byte) (int, error) {
	const mebibyte = 1 << 20
	m.onData()
	before := m.received
	m.received += int64(len(data))
	switch {
	case m.total > 0 && 4*m.received/m.total > 4*before/m.total:
		fmt.Fprintf(m.out, "  %3d%% of %.1f MiB\n", 100*m.received/m.total, float64(m.total)/mebibyte)
	case m.total <= 0 && m.received/(16*mebibyte) > before/(16*mebibyte):
		fmt.Fprintf(m.out, "  %d MiB\n", m.received/mebibyte)
	}
	return len(data), nil
}

// findChecksum returns the SHA-256 of file from the output of sha256sum, or
// from a listing that is nothing but one digest.
func findChecksum(listing, file string) ([]byte, bool) {
	if words := strings.Fields(listing); len(words) == 1 {
		return decodeDigest(words[0])
	}
	for line := range strings.Lines(listing) {
		if words := strings.Fields(line); len(words) == 2 && strings.TrimPrefix(words[1], "*") == file {
			return decodeDigest(words[0])
		}
	}
	return nil, false
}

func decodeDigest(text string) ([]byte, bool) {
	digest, err := hex.DecodeString(text)
	return digest, err == nil && len(digest) == sha256.Size
}

func writeProgram(name string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	if err := fill(file); err != nil {
		file.Close()
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// extract copies one regular file out of a .tar.gz.
func extract(to io.Writer, archive, member string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	entries := tar.NewReader(unzipped)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it has no file %s", member)
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg && path.Clean(header.Name) == member {
			_, err := io.Copy(to, entries)
			return err
		}
	}
}
