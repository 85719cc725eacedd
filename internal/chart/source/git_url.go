package source

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/remedy"
)

const schemeSSH = "ssh"

// scpAddress is Git's short form of an SSH address. A host of one letter is a Windows drive.
var scpAddress = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[0-9a-fA-F:.]+\]|[A-Za-z0-9][-A-Za-z0-9._]+):(/?[^/:].*)$`)

// parseGitURL accepts only addresses that lead to another machine over HTTP or SSH.
// The path of an SSH address is what the server is to be given.
func parseGitURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	if parts := scpAddress.FindStringSubmatch(text); parts != nil && !strings.EqualFold(parts[2], "file") {
		u, err = &url.URL{Scheme: schemeSSH, Host: parts[2], Path: parts[3]}, nil
		if parts[1] != "" {
			u.User = url.User(parts[1])
		}
	}
	// The parser's error quotes the text, password and all.
	invalid := invalidReference(remedy.GitURL + "; " +
		"write https://host/path, ssh://user@host/path or user@host:path, since local paths are not read")
	if err != nil || u.Hostname() == "" || strings.ContainsFunc(u.Path, unicode.IsControl) ||
		strings.Contains(u.Hostname(), ":") && u.Host[0] != '[' {
		return nil, invalid
	}
	switch u.Scheme {
	case "http", "https":
		return u, nil
	case schemeSSH:
		if strings.HasPrefix(u.Path, "/~") {
			u.Path = u.Path[1:]
		}
		// An "@" in the path is what is left of user:password@host, and the server would take a "-" for an option.
		if u.Path != "" && u.Path[0] != '-' && !strings.Contains(u.Path, "@") {
			return u, nil
		}
	}
	return nil, invalid
}

// RepositoryID is equal for the HTTP and SSH addresses of one repository, and "" for an invalid address.
// It leaves out the port, which differs between them, so it must not decide where credentials go.
func RepositoryID(address string) string {
	u, err := parseGitURL(address)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname()) + "/" + strings.TrimSuffix(strings.ToLower(strings.Trim(u.Path, "/")), ".git")
}

// RefName is the full name of the branch or tag that ref follows, or HEAD.
func RefName(ref v1alpha1.GitRef) string {
	switch {
	case ref.Branch != "":
		return branchPrefix + strings.TrimPrefix(ref.Branch, branchPrefix)
	case ref.Tag != "":
		return tagPrefix + strings.TrimPrefix(ref.Tag, tagPrefix)
	default:
		return headName
	}
}

func describeGit(git *v1alpha1.GitSource) string {
	u, err := parseGitURL(git.URL)
	if err != nil {
		return "an invalid address"
	}
	return display(u) + " at " + cmp.Or(git.Ref.Commit, git.Ref.Branch, git.Ref.Tag, "its default branch")
}

// SameRef reports whether two sources, which may be nil, name one branch or tag of one repository.
func SameRef(a, b *v1alpha1.GitSource) bool {
	if a == nil || b == nil || RefName(a.Ref) != RefName(b.Ref) || RepositoryID(a.URL) != RepositoryID(b.URL) {
		return false
	}
	first, firstErr := parseGitURL(a.URL)
	second, secondErr := parseGitURL(b.URL)
	// Two ports for one protocol are two servers.
	return firstErr == nil && secondErr == nil && (first.Scheme != second.Scheme || first.Port() == second.Port())
}

// PushToken is the refresh token for a push notification with that sum. commit may be unknown.
func PushToken(commit string, sum [sha256.Size]byte) string {
	if !commitHash.MatchString(commit) {
		commit = "push"
	}
	return fmt.Sprintf("%s/%x", commit, sum[:8])
}

// PushedCommit returns the commit that a refresh token announces, or "". An answer from
// ResolveSince that gives this commit knows of the push, however old it is.
func PushedCommit(token string) string {
	if commit, _, cut := strings.Cut(token, "/"); cut && commitHash.MatchString(commit) {
		return commit
	}
	return ""
}
