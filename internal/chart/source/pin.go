package source

import (
	_ "crypto/sha256" // go-digest offers only the hashes that are linked in.
	"strings"

	"github.com/opencontainers/go-digest"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

// pin is a digest that an archive must have. The zero pin accepts anything.
type pin struct {
	digest string
	// origin says who asks for the digest, and remedy what to do about a mismatch.
	origin, remedy string
	// discreet keeps the actual digest out of the error, since whoever knows that may have the archive.
	discreet bool
}

// pin returns the one that r asks for.
func (r Ref) pin() (pin, error) {
	switch {
	case r.Artifact == nil:
		return userPin(r.Digest)
	case !isSHA256(r.Digest):
		return pin{}, invalidReference("the artifact's digest %q is not a SHA-256 sum; have its source use that algorithm", r.Digest)
	}
	return pin{r.Digest, "its source lists", "check the server that stores it, and any proxy in between", true}, nil
}

func userPin(text string) (pin, error) {
	if text == "" {
		return pin{}, nil
	}
	sum := strings.ToLower(strings.TrimSpace(text))
	if !isSHA256(sum) {
		return pin{}, invalidReference(
			`digest must be "sha256:" and 64 hexadecimal digits; use what sha256sum prints for the .tgz`)
	}
	return pin{sum, "digest asks for", "if the chart was meant to change, update digest", false}, nil
}

// indexPin returns the zero pin for an entry that has no SHA-256 sum.
func indexPin(text string) pin {
	sum := "sha256:" + strings.TrimPrefix(strings.ToLower(text), "sha256:")
	if !isSHA256(sum) {
		return pin{}
	}
	return pin{sum, "the repository's index lists", "the index is stale, or the archive was replaced: " +
		"ask the repository's owner to rebuild the index, or if you trust the archive, " + remedy.PinDigest, false}
}

func registryPin(sum digest.Digest) pin {
	return pin{sum.String(), "the registry should have sent", "push the chart again, and check any mirror or proxy in between", false}
}

func (p pin) check(subject, actual string) error {
	if p.digest == "" || p.digest == actual {
		return nil
	}
	if p.discreet {
		return fault.Transient(ReasonDigestMismatch,
			"%s does not have the digest that %s, %s; %s", subject, p.origin, p.digest, p.remedy)
	}
	return fault.Transient(ReasonDigestMismatch, "%s has digest %s, but %s %s; %s", subject, actual, p.origin, p.digest, p.remedy)
}

func isSHA256(text string) bool {
	sum, err := digest.Parse(text)
	return err == nil && sum.Algorithm() == digest.SHA256
}
