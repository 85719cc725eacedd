package endpoint

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const (
	// defaultServer is what a bare postgres:// means to kine.
	defaultServer   = "postgres:postgres@localhost"
	defaultDatabase = "kubernetes"
)

// errMalformed says nothing of the text, since in a malformed URL there is no telling where the password is.
var errMalformed = errors.New("the PostgreSQL endpoint is not a valid URL; " +
	"use postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, " +
	"and percent-encode special characters in each part (@ as %40, / as %2F, ? as %3F, # as %23, % as %25)")

// hostList is stricter than net/url, which would take USER:PASSWORD:HOST:PORT for a host.
var hostList = regexp.MustCompile(`^((\[[^\]]+\]|[^:,\[\]]*)(:\d*)?(,|$))+$`)

func parsePostgres(address string, files TLS) (Endpoint, error) {
	address = cmp.Or(address, defaultServer)
	// A raw / ? or # in a password ends the host early, and would put the rest of it in parts that are logged.
	if end := strings.IndexAny(address, "/?#"); end >= 0 && strings.ContainsAny(address[end:], "@#") {
		return Endpoint{}, errMalformed
	}
	location, err := url.Parse("postgres://" + address)
	if err != nil || !hostList.MatchString(location.Host) {
		return Endpoint{}, errMalformed
	}
	parameters, err := url.ParseQuery(location.RawQuery)
	if err != nil {
		return Endpoint{}, errMalformed
	}
	for name, values := range parameters {
		parameters[name] = values[:1]
	}
	files.addTo(parameters)
	// kine folds the name, so the same text must lead to the same database.
	location.Path = "/" + cmp.Or(strings.ToLower(strings.TrimPrefix(location.Path, "/")), defaultDatabase)
	location.RawPath = strings.ReplaceAll(location.EscapedPath(), "@", "%40")
	// To libpq a + is not a space.
	location.RawQuery = strings.ReplaceAll(parameters.Encode(), "+", "%20")
	return Endpoint{kind: PostgreSQL, url: new(location.String()), redacted: redact(*location, parameters)}, nil
}

func (t TLS) addTo(parameters url.Values) {
	mode, rootFile := "verify-full", t.CAFile
	if t.SkipVerify && !parameters.Has("sslmode") {
		// Given a root, even this mode checks the chain.
		mode, rootFile = "require", ""
	}
	added := t.CAFile != rootFile
	for name, file := range map[string]string{"sslrootcert": rootFile, "sslcert": t.CertFile, "sslkey": t.KeyFile} {
		if file != "" && !parameters.Has(name) {
			parameters.Set(name, file)
			added = true
		}
	}
	if added && !parameters.Has("sslmode") {
		parameters.Set("sslmode", mode)
	}
}

// redact keeps only what is known to be harmless, so a misspelt password parameter is left out too.
func redact(location url.URL, parameters url.Values) string {
	if location.User != nil {
		location.User = url.User(location.User.Username())
	}
	shown := url.Values{}
	for _, name := range []string{"host", "port", "dbname", "sslmode"} {
		if parameters.Has(name) {
			shown[name] = parameters[name]
		}
	}
	location.RawQuery = shown.Encode()
	return location.String()
}
