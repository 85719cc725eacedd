package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/fault"
)

const (
	// stringOverhead is a string's header, with a share of rounding and spare capacity.
	stringOverhead = 32
	// maxNameLength keeps text that cannot be a chart's name out of messages.
	maxNameLength = 250
)

// indexLimits bound the memory that reading an index takes.
type indexLimits struct {
	// piece is how much YAML is normally decoded at once, and whole the most that ever is.
	piece, whole int
	// kept bounds the result.
	kept int64
}

var defaultIndexLimits = indexLimits{piece: 64 << 10, whole: 4 << 20, kept: 64 << 20}

// Ways in which an index can be unreadable, besides bad syntax.
var (
	errNotAnIndex   = errors.New("not an index")
	errIndivisible  = errors.New("a part of the index is too large to decode")
	errTooManyItems = errors.New("too many entries")
)

// index is what fetching needs of a repository's index.yaml.
type index struct {
	charts        map[string][]indexEntry
	hasAPIVersion bool
	bytes, limit  int64
}

type indexEntry struct {
	version, url, digest string
}

// listedVersion is an entry as it is written.
type listedVersion struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls" yaml:"urls"`
	Digest  string   `json:"digest" yaml:"digest"`
}

func (x *index) size() int64 { return x.bytes }

// add keeps the first URL only, since that is the one Helm uses.
func (x *index) add(chart string, listed listedVersion) error {
	if listed.Version == "" || len(chart) > maxNameLength {
		return nil
	}
	entry := indexEntry{version: listed.Version, digest: listed.Digest}
	if len(listed.URLs) > 0 {
		entry.url = listed.URLs[0]
	}
	if x.charts[chart] == nil {
		x.bytes += int64(len(chart)) + 2*stringOverhead
	}
	x.charts[chart] = append(x.charts[chart], entry)
	if x.bytes += int64(len(entry.version)+len(entry.url)+len(entry.digest)) + 3*stringOverhead; x.bytes > x.limit {
		return errTooManyItems
	}
	return nil
}

// readIndex decodes a YAML or JSON index as it arrives. It skips malformed entries.
func readIndex(subject string, body io.Reader, limits indexLimits) (*index, error) {
	x := &index{charts: map[string][]indexEntry{}, limit: limits.kept}
	err := x.read(bufio.NewReader(bom.NewReader(body)), limits)
	const rebuild = "ask the repository's owner to rebuild it with `helm repo index`"
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		return nil, fault.Transient(ReasonSourceInvalid,
			"%s is %v; check that repo is a chart repository, and if so %s", subject, syntax, rebuild)
	}
	switch {
	case errors.Is(err, errIndivisible):
		return nil, fault.Transient(ReasonSourceTooLarge, "%s has a part of over %s or %d keys that cannot be read in pieces, "+
			"because of YAML anchors on too much, flow style, a syntax error or one huge entry; %s",
			subject, fault.Bytes(int64(limits.whole)), maxMappingKeys, rebuild)
	case errors.Is(err, errTooManyItems):
		return nil, tooLarge("the list of versions in "+subject, limits.kept)
	case errors.Is(err, errNotAnIndex), err == nil && !x.hasAPIVersion:
		return nil, fault.Transient(ReasonSourceInvalid, "%s is not a chart index, which has apiVersion and a map of entries; "+
			"check that repo is a chart repository, and not a web or login page", subject)
	case err != nil:
		return nil, err
	}
	return x, nil
}

func (x *index) read(text *bufio.Reader, limits indexLimits) error {
	start, _ := text.Peek(text.Size())
	if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return x.readYAML(text, limits)
	}
	// A brace may also open YAML in flow style, which has to be decoded whole.
	head, err := io.ReadAll(io.LimitReader(text, int64(limits.whole)+1))
	if err != nil {
		return err
	}
	if len(head) <= limits.whole && !json.Valid(head) {
		return x.readYAML(bufio.NewReader(bytes.NewReader(head)), limits)
	}
	return x.readJSON(io.MultiReader(bytes.NewReader(head), text), limits)
}

// syntaxError stands in for a parser's error, which may quote the document.
type syntaxError struct{ problem string }

func (e *syntaxError) Error() string { return e.problem }
