package cli

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/transfer"
)

// errEtcdURL says nothing of the text, since in a malformed URL there is no telling where the password is.
var errEtcdURL = errors.New("it is not a list of etcd URLs with one scheme; " +
	"use https://[USER:PASSWORD@]HOST:PORT or unix://PATH, " +
	"with commas between, and percent-encode special characters in a password")

func isEtcd(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && slices.Contains([]string{"http", "https", "unix", "unixs"}, strings.ToLower(scheme))
}

// parseEtcd returns endpoints that hold no password.
func parseEtcd(text string, files endpoint.TLS) (etcd transfer.Etcd, err error) {
	scheme, _, _ := strings.Cut(strings.ToLower(text), "://")
	for part := range strings.SplitSeq(text, ",") {
		own, address, _ := strings.Cut(strings.TrimSpace(part), "://")
		if !strings.EqualFold(own, scheme) || address == "" {
			return transfer.Etcd{}, errEtcdURL
		}
		if strings.HasPrefix(scheme, "http") {
			parsed, err := url.Parse(scheme + "://" + strings.TrimSuffix(address, "/"))
			if err != nil || parsed.Host == "" || parsed.Path != "" || strings.ContainsAny(address, "?#") {
				return transfer.Etcd{}, errEtcdURL
			}
			if address = parsed.Host; parsed.User != nil {
				etcd.Username = parsed.User.Username()
				etcd.Password, _ = parsed.User.Password()
			}
		} else if before, _, found := strings.Cut(address, "@"); found && strings.Contains(before, ":") {
			return transfer.Etcd{}, errEtcdURL
		}
		etcd.Endpoints = append(etcd.Endpoints, scheme+"://"+address)
	}
	if !files.Given() {
		return etcd, nil
	}
	if scheme == "http" {
		return transfer.Etcd{}, errors.New("the --from-*-file flags need TLS; use https://")
	}
	etcd.TLS, err = files.Read()
	return etcd, err
}
