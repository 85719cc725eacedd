package bundle

import (
	"crypto/md5"
	"encoding/hex"
	"path"
	"regexp"
	"strings"
)

const (
	maxReleaseName = 53
	// reservedPrefix starts the names of the bundles that install Fleet's own agent.
	reservedPrefix = "fleet-agent"
)

var (
	plainName      = regexp.MustCompile(`^[a-z0-9-]*$`)
	nameSeparators = regexp.MustCompile(`[^a-z0-9]+`)
)

// Normalise turns any text into the release name that Fleet would make of it.
// A takeover finds releases by these names, so no detail of it may change.
func Normalise(text string) string {
	name := strings.ReplaceAll(text, "/", "-")
	if !plainName.MatchString(name) {
		name += "-" + md5Prefix(name, 8)
	}
	name = strings.Trim(nameSeparators.ReplaceAllString(strings.ToLower(name), "-"), "-")
	switch {
	case name == "":
		return md5Prefix(text, 24)
	case len(name) > maxReleaseName:
		const digits = 5
		return strings.TrimSuffix(name[:maxReleaseName-digits-1], "-") + "-" + md5Prefix(name, digits)
	}
	return name
}

func md5Prefix(text string, digits int) string {
	sum := md5.Sum([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}

// DerivedName is the name of a bundle that does not set one. optionsFile is empty unless the GitRepo names it.
func DerivedName(repo, dir, optionsFile string) string {
	return Normalise(path.Join(repo, dir, strings.TrimSuffix(optionsFile, path.Ext(optionsFile))))
}
