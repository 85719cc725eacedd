package source

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// dockerLogins holds the entries of a Docker configuration by "HOST/" or "HOST/PATH/". The library's store drops the
// paths, and so picks one of a host's entries by chance.
type dockerLogins map[string]auth.Credential

func parseDockerLogins(text []byte) (logins dockerLogins, valid bool) {
	var config struct {
		Auths map[string]struct{ Auth, Username, Password, IdentityToken, RegistryToken string }
	}
	if json.Unmarshal(text, &config) != nil {
		return nil, false
	}
	logins = dockerLogins{}
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		entry := config.Auths[address]
		if entry.Auth != "" {
			pair, err := base64.StdEncoding.DecodeString(entry.Auth)
			if entry.Username, entry.Password, valid = strings.Cut(string(pair), ":"); err != nil || !valid {
				return nil, false
			}
		}
		found := auth.Credential{
			Username: entry.Username, Password: entry.Password, RefreshToken: entry.IdentityToken, AccessToken: entry.RegistryToken,
		}
		if found != auth.EmptyCredential {
			logins[loginScope(address)] = found
		}
	}
	return logins, true
}

func loginScope(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	host, path, _ := strings.Cut(strings.Trim(address, "/"), "/")
	if host = strings.ToLower(host); host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	if path == "" || path == "v1" || path == "v2" {
		return host + "/"
	}
	return host + "/" + path + "/"
}

// find returns the entry with the longest path that leads to a repository, as the kubelet does, or else any of its host, as Helm does.
func (l dockerLogins) find(host, repository string) (auth.Credential, bool) {
	host = loginScope(host)
	scopes := slices.Sorted(maps.Keys(l))
	for _, scope := range slices.Backward(scopes) {
		if strings.HasPrefix(host+repository+"/", scope) {
			return l[scope], true
		}
	}
	for _, scope := range scopes {
		if strings.HasPrefix(scope, host) {
			return l[scope], true
		}
	}
	return auth.EmptyCredential, false
}
