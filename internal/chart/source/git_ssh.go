package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/net/proxy"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

// goodbyeTimeout bounds the wait for a server to end a conversation by itself.
const goodbyeTimeout = time.Second

// publishedHostKeys serve a Secret that has no known_hosts.
//
//go:embed known_hosts
var publishedHostKeys []byte

func (s *secret) readSSH(data secretData) (err error) {
	s.knownHosts = data.value(keyKnownHosts)
	key := data.value(keyIdentity)
	if len(key) == 0 {
		key = data.value(keySSHKey)
	}
	if len(key) == 0 {
		return nil
	}
	s.sshKey, err = ssh.ParsePrivateKey(key)
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); encrypted {
		s.sshKey, err = ssh.ParsePrivateKeyWithPassphrase(key, data.value(keyPassword))
	}
	if err != nil {
		return invalidSecret("has no usable SSH key in identity or ssh-privatekey; " +
			"store the private key that ssh-keygen wrote, and any passphrase in password")
	}
	return nil
}

// sshUploadPack uses only the Secret. go-git's own client would read the
// home directory's configuration, and fall back to its agent and known hosts.
type sshUploadPack struct {
	*gitRemote
	conn      net.Conn
	in        io.WriteCloser
	out       io.Reader
	requested bool
	// unwatch keeps the context from closing conn, and reports false if it has.
	unwatch func() bool
}

func (r *gitRemote) openSSH(ctx context.Context) (uploadPack, error) {
	address := net.JoinHostPort(r.url.Hostname(), cmp.Or(r.url.Port(), "22"))
	config, err := r.sshConfig(address)
	if err != nil {
		return nil, err
	}
	s := &sshUploadPack{gitRemote: r}
	if s.conn, err = r.dialSSH(ctx, address); err != nil {
		return nil, r.client.explain(r.subject, origin{}, err)
	}
	s.unwatch = context.AfterFunc(ctx, func() { s.conn.Close() })
	if err := s.start(address, config); err != nil {
		defer s.close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (r *gitRemote) dialSSH(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if r.client.proxy == nil {
		return r.client.dialer().DialContext(ctx, "tcp", address)
	}
	if err := r.client.policy.CheckHost(ctx, r.url.Hostname()); err != nil {
		return nil, err
	}
	through, _ := proxy.FromURL(r.client.proxy, r.client.dialer())
	socks, ok := through.(proxy.ContextDialer)
	if !ok {
		return nil, invalidSecret("has a proxy that cannot carry SSH; use a socks5:// proxy, or an https:// repository")
	}
	return socks.DialContext(ctx, "tcp", address)
}

func (s *sshUploadPack) start(address string, config *ssh.ClientConfig) error {
	if err := s.conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	connection, channels, requests, err := ssh.NewClientConn(s.conn, address, config)
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(connection, channels, requests).NewSession()
	if err != nil {
		return err
	}
	out, err := session.StdoutPipe()
	if err != nil {
		return err
	}
	s.out = &stallGuard{
		ReadCloser: io.NopCloser(out), host: s.url.Host, patience: s.options.StallTimeout, abort: func() { s.conn.Close() },
	}
	if s.in, err = session.StdinPipe(); err != nil {
		return err
	}
	// The server gives the command to a shell.
	return session.Start(uploadPackService + " '" + strings.ReplaceAll(s.url.Path, "'", `'\''`) + "'")
}

func (s *sshUploadPack) advertisement() io.Reader { return s.out }

func (s *sshUploadPack) request(_ context.Context, body []byte) (io.Reader, error) {
	s.requested = true
	if err := s.conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	_, err := s.in.Write(body)
	return s.out, err
}

func (s *sshUploadPack) close() {
	s.unwatch()
	defer s.conn.Close()
	if s.in == nil || s.requested {
		return
	}
	// Wanting nothing, and saying so, keeps an error out of the server's log.
	_ = s.conn.SetDeadline(time.Now().Add(goodbyeTimeout))
	_, _ = s.in.Write(pktline.FlushPkt)
	_, _ = io.Copy(io.Discard, s.out)
}

func (s *sshUploadPack) explain(err error) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return failure
	}
	_, refused := errors.AsType[*pktline.ErrorLine](err)
	switch {
	// The ssh package has no error value for this.
	case strings.Contains(err.Error(), "unable to authenticate"):
		return fault.Transient(ReasonAuthenticationFailed, "cannot fetch %s: the server refused the SSH key; "+
			"add its public half to the repository, and check the user in the address", s.subject)
	case refused || errors.Is(err, packp.ErrEmptyInput):
		return fault.Transient(ReasonSourceUnavailable,
			"cannot fetch %s: the server gave no repository; check the path, and that the key may read it", s.subject)
	}
	return fault.Transient(ReasonSourceUnavailable,
		"cannot fetch %s: the SSH connection failed or timed out; check the port, and that git clone accepts the address",
		s.subject)
}

func (r *gitRemote) sshConfig(address string) (*ssh.ClientConfig, error) {
	known := r.client.knownHosts
	if len(known) == 0 && bytes.Contains(publishedHostKeys, []byte("\n"+knownhosts.Normalize(address)+" ")) {
		known = publishedHostKeys
	}
	if r.client.sshKey == nil || len(known) == 0 {
		return nil, fault.Permanent(ReasonInvalidCredentials,
			"%s needs a private key and the server's host key; %s", r.subject, remedy.GiveSSHKey)
	}
	check, err := parseKnownHosts(known)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User:              cmp.Or(r.url.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(r.client.sshKey)},
		HostKeyAlgorithms: hostKeyAlgorithms(check, address, bytes.Contains(known, []byte("@cert-authority"))),
		HostKeyCallback: func(host string, _ net.Addr, key ssh.PublicKey) error {
			err := check(host, &net.TCPAddr{}, key)
			if err == nil {
				return nil
			}
			problem := "is not the one in known_hosts"
			if mismatch, ok := errors.AsType[*knownhosts.KeyError](err); ok && len(mismatch.Want) == 0 {
				problem = "is unknown, since known_hosts has no line for that host"
			}
			return fault.Transient(ReasonHostKeyRejected,
				"the host key %s of %s %s; if the server's owner confirms it, %s",
				ssh.FingerprintSHA256(key), knownhosts.Normalize(host), problem, remedy.GiveHostKey)
		},
	}, nil
}

// parseKnownHosts feeds the text through a pipe: the parser takes only file names, and no folder may be writable.
func parseKnownHosts(text []byte) (ssh.HostKeyCallback, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fault.Transient(ReasonSourceUnavailable, "cannot read known_hosts: %w; check the limit on open files", err)
	}
	defer reader.Close()
	go func() {
		defer writer.Close()
		_, _ = writer.Write(text) // It fails only once the parser has.
	}()
	check, err := knownhosts.New(fmt.Sprintf("/dev/fd/%d", reader.Fd()))
	if err != nil {
		return nil, invalidSecret("has a line in known_hosts that is not a host and its key; store what ssh-keyscan prints")
	}
	return check, nil
}

// hostKeyAlgorithms puts first those for which a key is known, or a server with several keys might show another.
func hostKeyAlgorithms(check ssh.HostKeyCallback, address string, hasAuthority bool) []string {
	known := map[string]bool{}
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, nobody)); ok {
		for _, line := range mismatch.Want {
			known[line.Key.Type()] = true
		}
	}
	known[ssh.KeyAlgoRSASHA256], known[ssh.KeyAlgoRSASHA512] = known[ssh.KeyAlgoRSA], known[ssh.KeyAlgoRSA]
	var first, rest []string
	for _, algorithm := range ssh.SupportedAlgorithms().HostKeys {
		if known[algorithm] || hasAuthority && strings.Contains(algorithm, "-cert-") {
			first = append(first, algorithm)
		} else {
			rest = append(rest, algorithm)
		}
	}
	return slices.Concat(first, rest)
}
