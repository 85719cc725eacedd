package pack

import (
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// What an archive holds. .goreleaser.yaml lists the same.
var (
	programs  = []string{"pawl", "pawl-store"}
	documents = []string{"LICENSE", "README.md", "deploy/systemd/pawl-store.service", "deploy/systemd/pawl.service"}
)

// Archives writes pawl_VERSION_OS_ARCH.tar.gz into out for each folder of programs, and checksums.txt for them all.
// It reads the documents from the checkout, and returns the text of checksums.txt.
func Archives(out, checkout, version string, folders []string) (string, error) {
	var checksums strings.Builder
	for _, folder := range folders {
		entries, built, err := archiveEntries(checkout, folder)
		if err != nil {
			return "", err
		}
		name := fmt.Sprintf("pawl_%s_%s_%s.tar.gz", strings.TrimPrefix(version, "v"), built.os, built.arch)
		if strings.Contains(checksums.String(), name) {
			return "", fmt.Errorf("%s is the second folder for %s; give one for each platform", folder, built.platform())
		}
		digest := sha256.New()
		err = writeFile(filepath.Join(out, name), func(file io.Writer) error {
			compressed := gzip.NewWriter(io.MultiWriter(file, digest))
			return errors.Join(writeTar(compressed, entries), compressed.Close())
		})
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&checksums, "%x  %s\n", digest.Sum(nil), name)
	}
	return checksums.String(), os.WriteFile(filepath.Join(out, "checksums.txt"), []byte(checksums.String()), 0o644)
}

func archiveEntries(checkout, folder string) (entries []entry, last program, err error) {
	for i, name := range programs {
		built, err := readProgram(filepath.Join(folder, name))
		if err != nil {
			return nil, program{}, err
		}
		if i > 0 && built.platform() != last.platform() {
			return nil, program{}, fmt.Errorf("%s has programs for both %s and %s; build them again",
				folder, last.platform(), built.platform())
		}
		entries, last = append(entries, entry{name, 0o755, built.content}), built
	}
	for _, name := range documents {
		content, err := os.ReadFile(filepath.Join(checkout, name))
		if err != nil {
			return nil, program{}, err
		}
		entries = append(entries, entry{name, 0o644, content})
	}
	return entries, last, nil
}
