package k0s

import (
	"os"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/release"
)

const maxFileBytes = 32 << 20

// disk reads Pawl's own files for a Chart.
type disk struct{ trusted bool }

func (d disk) stat(field, path string) (os.FileInfo, error) {
	if !d.trusted {
		return nil, fault.Permanent(release.ReasonForbidden, "%s names a file of Pawl's, which %w; "+
			"add kube-system to --trusted-namespaces, or use a repository and a Secret", field, release.ErrLocalAccess)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(field, err)
	}
	return info, nil
}

// unreadable is transient because no watch reports that a file has arrived.
func unreadable(field string, err error) error {
	return fault.Transient(release.ReasonReferenceMissing,
		"%s: %w; the path is read where Pawl runs, so mount it into the pod or run Pawl on that host", field, err)
}

func (d disk) file(field, path string) ([]byte, error) {
	info, err := d.stat(field, path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxFileBytes {
		return nil, fault.Permanent(ReasonSpecInvalid, "%s: %s is empty, over %d MiB or not a regular file; name another",
			field, path, maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(field, err)
	}
	return data, nil
}

// chart returns an archive as it is, and packs a folder.
func (d disk) chart(path string) ([]byte, error) {
	const field = "spec.chartName"
	info, err := d.stat(field, path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return d.file(field, path)
	}
	archive, err := kinds.PackChart(path)
	if err != nil {
		return nil, fault.Permanent(ReasonSpecInvalid, "%s: %w", field, err)
	}
	return archive, nil
}
