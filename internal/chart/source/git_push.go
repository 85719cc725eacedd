package source

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// PushToken is the refresh token for a push notification with that sum. commit may be unknown.
func PushToken(commit string, sum [sha256.Size]byte) string {
	if !commitHash.MatchString(commit) {
		commit = "push"
	}
	return fmt.Sprintf("%s/%x", commit, sum[:8])
}

// PushedCommit returns the commit that a refresh token announces, or "". An answer from
// Resolve that gives this commit knows of the push, however old it is.
func PushedCommit(token string) string {
	if commit, _, cut := strings.Cut(token, "/"); cut && commitHash.MatchString(commit) {
		return commit
	}
	return ""
}
