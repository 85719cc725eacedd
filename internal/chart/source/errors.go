package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

// Reasons why a chart could not be fetched. The first two are permanent. The
// others are transient, since a server can put them right.
const (
	ReasonInvalidReference     fault.Reason = "InvalidChartReference"
	ReasonInvalidCredentials   fault.Reason = "InvalidCredentials"
	ReasonChartNotFound        fault.Reason = "ChartNotFound"
	ReasonAuthenticationFailed fault.Reason = "AuthenticationFailed"
	ReasonSourceUnavailable    fault.Reason = "SourceUnavailable"
	ReasonSourceInvalid        fault.Reason = "SourceInvalid"
	ReasonSourceTooLarge       fault.Reason = "SourceTooLarge"
	ReasonDigestMismatch       fault.Reason = "DigestMismatch"
	ReasonHostKeyRejected      fault.Reason = "HostKeyRejected"
)

// Reasons why a commit gives no chart. Both are permanent.
const (
	ReasonPathRefused    fault.Reason = "PathRefused"
	ReasonContentInvalid fault.Reason = "ContentInvalid"
)

func invalidReference(format string, args ...any) error {
	return fault.Permanent(ReasonInvalidReference, format, args...)
}

func tooLarge(subject string, limit int64) error {
	return fault.Transient(ReasonSourceTooLarge,
		"%s is larger than the limit of %s; publish a smaller one", subject, fault.Bytes(limit))
}

// explainStatus describes a refusal by server of a request for subject.
func (c *client) explainStatus(subject string, server origin, status int) error {
	answered := fmt.Sprintf("cannot fetch %s: %s answered %s", subject, server.host, statusName(status))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault.Transient(ReasonAuthenticationFailed, "%s; %s", answered, c.loginRemedy(server))
	case http.StatusProxyAuthRequired:
		return fault.Transient(ReasonAuthenticationFailed,
			"cannot fetch %s: the proxy answered %s; check the user and password in its URL", subject, statusName(status))
	case http.StatusNotFound, http.StatusGone:
		return fault.Transient(ReasonChartNotFound, "%s; check the address, or publish the chart there", answered)
	case http.StatusTooManyRequests:
		return fault.Transient(ReasonSourceUnavailable,
			"%s; wait, "+remedy.PollLess+", or log in for a higher rate limit", answered)
	}
	if status < http.StatusInternalServerError {
		return fault.Transient(ReasonSourceUnavailable, "%s; %w", answered, errRequestRefused)
	}
	return fault.Transient(ReasonSourceUnavailable, "%s; check the server if this lasts", answered)
}

// errRequestRefused is an answer about one request, which says nothing of the source's others.
var errRequestRefused = errors.New("check the address, and the server if this lasts")

func (c *client) loginRemedy(server origin) string {
	switch {
	case c.login == login{} && c.dockerLogins == nil && c.certificates == nil:
		return "check the address, and if it needs credentials, " + remedy.GiveLogin
	case c.trusts(server):
		return "check that the credentials are for this host and may read the chart"
	case c.home.scheme == "https" && server.scheme != "https":
		return "credentials for an https address are never sent without TLS, so serve the chart over https"
	default:
		return "the credentials belong to another host and were not sent, so " + remedy.PassLogin
	}
}

// explain turns the error of a request to server into a fault. Libraries quote
// URLs and replies in their errors, so only text known to hold neither is passed on.
func (c *client) explain(subject string, server origin, err error) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return failure
	}
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return c.explainStatus(subject, server, refusal.StatusCode)
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return c.explainStatus(subject, server, http.StatusUnauthorized)
	}
	if errors.Is(err, errdef.ErrNotFound) {
		return c.explainStatus(subject, server, http.StatusNotFound)
	}
	reason, cause := diagnose(err)
	return fault.Transient(reason, "cannot fetch %s: %s", subject, cause)
}

// brokenReply names the client certificate because a server that refuses one
// under TLS 1.3 may close the connection before its alert is read.
const brokenReply = "the connection ended without a complete HTTP reply; " +
	"check the server, any proxy, and whether it needs a client certificate"

// diagnose returns the cause and remedy of a failure that has no HTTP status.
func diagnose(err error) (fault.Reason, string) {
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return ReasonSourceUnavailable, diagnoseCertificate(failure.Err)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return ReasonSourceUnavailable, fmt.Sprintf("the name %s does not resolve; check the address and DNS", lookup.Name)
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return ReasonSourceUnavailable, "the download timed out; check the server, the network and any proxy"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return ReasonSourceUnavailable, "the server does not speak TLS; use http:// for a repository, or " + remedy.PlainHTTP
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return diagnoseConnection(failure)
	}
	if _, ok := errors.AsType[*url.Error](err); ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return ReasonSourceUnavailable, brokenReply
	}
	// oras has no error value for these.
	switch text := err.Error(); {
	case strings.Contains(text, "digest mismatch"), strings.Contains(text, "mismatch Content-Length"):
		return ReasonDigestMismatch, "the registry offers other content than the digest names; " +
			"push the chart again, and check any mirror or proxy in between"
	case strings.Contains(text, "bearer realm"):
		return ReasonAuthenticationFailed, "the registry names a token service that is without TLS " +
			"or at another private IP address; give that service an https host name"
	case strings.Contains(text, "missing username or password"):
		return ReasonAuthenticationFailed, "the registry asks for a user and password; give it both, and not a token"
	default:
		return ReasonSourceInvalid, "the reply does not follow the protocol; " +
			"check that the address is a chart repository or registry"
	}
}

func diagnoseCertificate(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "the server's certificate is for another host; use a name that it lists"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "the server's certificate has expired or is not valid yet; renew it, and check the clock"
	}
	return "the server's certificate is not trusted; " + remedy.GiveAuthority
}

func diagnoseConnection(failure *net.OpError) (fault.Reason, string) {
	// The innermost error leaves out the local port, which would make each retry's message differ.
	cause := failure.Err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	switch failure.Op {
	case "remote error":
		return ReasonAuthenticationFailed, fmt.Sprintf("the server refused the handshake (%v); "+
			"check the client certificate, which is "+remedy.GiveClientCert, cause)
	case "read", "write":
		return ReasonSourceUnavailable, brokenReply
	case "proxyconnect", "socks connect":
		return ReasonSourceUnavailable, fmt.Sprintf(
			"the proxy cannot be used (%v); check HTTPS_PROXY, HTTP_PROXY and any proxy in the credentials", cause)
	default:
		return ReasonSourceUnavailable, fmt.Sprintf("%v; check the address and that the server is up", cause)
	}
}

// statusName does not use the server's own words for a status.
func statusName(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}
