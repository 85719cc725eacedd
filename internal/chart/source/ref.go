package source

import (
	"cmp"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry"

	"pawl.dev/pawl/api/v1alpha1"
)

const schemeOCI = "oci"

// Ref names a chart in one of four ways: Repo with Name, URL, Content, or Git.
type Ref struct {
	// Repo is an http(s):// repository or an oci:// path. Version is exact, a
	// semver range, or empty for the newest stable version.
	Repo, Name, Version string
	// URL is an http(s) archive, or oci://host/path/name[:tag][@sha256:…].
	// Version applies to an OCI URL that has neither tag nor digest.
	URL string
	// Content is a .tgz.
	Content []byte
	// Git is for ResolveSince and Checkout, not for Fetch. It is shared, and must not be changed.
	Git *v1alpha1.GitSource
	// Artifact is set if URL and Digest name a copy of the chart that another program has made. It must not be changed.
	Artifact *Artifact
	// Digest, if set, is the "sha256:…" that the archive's bytes must have.
	Digest string
	// PlainHTTP reaches OCI registries without TLS. PassCredentials sends
	// credentials to other hosts that an index or a redirect names.
	PlainHTTP, InsecureSkipTLSVerify, PassCredentials bool

	// was is the version that a tag such as "latest" had.
	was string
	// inUse is the version that a range has been resolved to before.
	inUse string
}

// Floating reports whether r may resolve to another version later: it has a
// range, no version, an OCI tag that is not a version, such as "latest", and no digest, or a Git branch or tag.
func (r Ref) Floating() bool {
	if r.Git != nil {
		return r.Git.Ref.Commit == ""
	}
	t, err := r.parse()
	if err == nil && t.artifact != nil && t.artifact.Reference != "" {
		return t.artifact.hasMovingTag() && r.Digest == ""
	}
	return err == nil && (t.artifact != nil || t.chart != "") && t.versions.exact == nil
}

// IsBuilt reports whether the archive is made on the way, so that a new reference may well give the same chart.
func (r Ref) IsBuilt() bool { return r.Git != nil || r.Artifact != nil }

// HasMovingTag reports whether r names an OCI tag that is not a version, such as "latest".
func (r Ref) HasMovingTag() bool {
	t, err := r.parse()
	return err == nil && t.artifact != nil && t.artifact.hasMovingTag()
}

// At returns the reference to what r was resolved to before: a version, and the digest of its archive if that is known.
// Fetch gives an error for which IsUnlisted holds if the source no longer has it.
func (r Ref) At(version, digest string) Ref {
	switch {
	case !r.HasMovingTag():
		r.Version = version
	case digest != "":
		r.Digest = digest
	default:
		r.was = version
	}
	return r
}

// From returns r for a user of version, which a search among a registry's images must then not miss.
func (r Ref) From(version string) Ref {
	r.inUse = version
	return r
}

// String describes r for messages. It leaves out a URL's user, password and query.
func (r Ref) String() string {
	switch {
	case r.Git != nil:
		return describeGit(r.Git)
	case r.Repo != "":
		return strings.TrimSpace(r.Name+" "+r.Version) + " from " + displayText(r.Repo)
	case r.URL != "":
		return strings.TrimSpace(displayText(r.URL) + " " + r.Version)
	case len(r.Content) > 0:
		return "inline chart"
	default:
		return "no chart"
	}
}

// target is a valid Ref.
type target struct {
	// url is nil for inline content.
	url *url.URL
	// chart is set when url is an HTTP repository, and artifact when it is a registry.
	chart    string
	artifact *artifact
	versions selector
	pin      pin
}

func (r Ref) parse() (t target, err error) {
	given := 0
	for _, set := range []bool{r.Repo != "", r.URL != "", len(r.Content) > 0} {
		if set {
			given++
		}
	}
	if given != 1 {
		return t, invalidReference("a chart needs exactly one of repo, url and content, but %d are set; choose one", given)
	}
	if t.pin, err = r.pin(); err != nil || len(r.Content) > 0 {
		return t, err
	}

	field := "url"
	if r.Repo != "" {
		field = "repo"
	}
	if t.url = parseURL(cmp.Or(r.Repo, r.URL)); t.url == nil {
		return t, invalidReference(
			"%s is not a valid https://, http:// or oci:// address; correct it, and percent-encode any special characters", field)
	}
	if r.Repo != "" && r.Name == "" {
		return t, invalidReference("repo is set without name; set name to a chart in %s", display(t.url))
	}

	switch {
	case t.url.Scheme == schemeOCI:
		err = t.parseOCI(r)
	case r.Repo != "":
		t.chart = r.Name
		t.versions, err = parseSelector(r.Version)
	}
	return t, err
}

func (t *target) parseOCI(r Ref) (err error) {
	location := t.url
	if r.Repo != "" {
		location = location.JoinPath(r.Name)
	}
	found, ok := parseArtifact(location)
	if !ok {
		return invalidReference(
			"%s is not a valid OCI reference; write oci://host/path/name[:tag][@sha256:…], with the path in lower case",
			display(location))
	}
	t.artifact = &found
	version := versionOfTag(strings.TrimSpace(r.Version))
	if found.Reference == "" {
		t.versions, err = parseSelector(version)
		t.versions.inUse = r.inUse
	} else if version != "" && !found.byDigest() && version != versionOfTag(found.Reference) {
		err = invalidReference("version %q differs from the tag of %s; remove one of them", r.Version, found)
	}
	return err
}

// artifact is a chart in a registry. Reference is a tag, a digest or empty.
type artifact struct {
	Registry, Repository, Reference string
}

func parseArtifact(u *url.URL) (artifact, bool) {
	path := strings.Trim(u.Path, "/")
	if name, tag, tagged := strings.Cut(path, ":"); tagged {
		path = name + ":" + tagOfVersion(tag)
	}
	parsed, err := registry.ParseReference(u.Host + "/" + path)
	found := artifact(parsed)
	return found, err == nil && (!found.byDigest() || isSHA256(found.Reference))
}

func (a artifact) byDigest() bool { return strings.Contains(a.Reference, ":") }

// hasMovingTag reports whether the reference is a tag that is not a version.
func (a artifact) hasMovingTag() bool {
	return a.Reference != "" && !a.byDigest() && fullVersion(versionOfTag(a.Reference)) == nil
}

func (a artifact) at(reference string) artifact {
	a.Reference = reference
	return a
}

func (a artifact) String() string { return "oci://" + registry.Reference(a).String() }

// A tag cannot hold "+", so Helm writes "_".
func tagOfVersion(version string) string { return strings.ReplaceAll(version, "+", "_") }
func versionOfTag(tag string) string     { return strings.ReplaceAll(tag, "_", "+") }

// parseURL returns nil for an unusable address. It drops the parser's error,
// which quotes the text, password and all.
func parseURL(text string) *url.URL {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https" && u.Scheme != schemeOCI) {
		return nil
	}
	return u
}

// display leaves out the parts of a URL that may hold credentials.
func display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func displayText(text string) string {
	if u := parseURL(text); u != nil {
		return display(u)
	}
	return "an invalid address"
}
