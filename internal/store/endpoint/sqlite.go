package endpoint

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// DefaultSQLitePath is where kine keeps its file.
const DefaultSQLitePath = "./db/state.db"

// parseSQLite reads a path or a file: URI. The driver parameters that may follow
// are dropped, since the backend sets the journal and the durability itself.
func parseSQLite(address string) (Endpoint, error) {
	path, query, _ := strings.Cut(cmp.Or(address, DefaultSQLitePath), "?")
	if rest, isURI := strings.CutPrefix(path, "file:"); isURI {
		var err error
		if path, err = pathOfFileURI(rest); err != nil {
			return Endpoint{}, err
		}
	}
	parameters := strings.Split(query, "&")
	switch {
	case path == ":memory:" || slices.Contains(parameters, "mode=memory") || slices.Contains(parameters, "vfs=memdb"):
		return Endpoint{}, errors.New("a SQLite database in memory would lose acknowledged writes; name a file: sqlite://PATH")
	case slices.Contains(parameters, "mode=ro"):
		return Endpoint{}, errors.New("the SQLite endpoint has mode=ro, but a store has to write; remove it")
	case path == "":
		return Endpoint{}, errors.New("the SQLite endpoint names no file; use sqlite://PATH")
	case strings.ContainsFunc(path, unicode.IsControl):
		return Endpoint{}, errors.New("the SQLite path holds a control character; remove it")
	case strings.Contains(path, "://"):
		return Endpoint{}, errors.New("the endpoint has two schemes; " + forms)
	}
	return Endpoint{kind: SQLite, path: path, redacted: "sqlite://" + path}, nil
}

// pathOfFileURI takes what lies between "file:" and the query.
func pathOfFileURI(rest string) (string, error) {
	rest, _, _ = strings.Cut(rest, "#")
	if hostAndPath, hasHost := strings.CutPrefix(rest, "//"); hasHost {
		if rest = strings.TrimPrefix(hostAndPath, "localhost"); !strings.HasPrefix(rest, "/") {
			return "", errors.New("the SQLite endpoint names a host; use sqlite://PATH or sqlite://file:///PATH")
		}
	}
	path, err := url.PathUnescape(rest)
	if err != nil {
		return "", errors.New("the SQLite endpoint has a % that is not an escape; after file:, write it as %25")
	}
	return path, nil
}
