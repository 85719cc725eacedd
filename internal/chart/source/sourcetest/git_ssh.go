package sourcetest

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSHAccess is what a client needs to reach a repository over SSH.
type SSHAccess struct {
	// URL is ssh://git@127.0.0.1:PORT/repo.git.
	URL string
	// Identity is the only private key that the server accepts. KnownHosts has one of the server's two keys.
	Identity, KnownHosts []byte
}

// NewSSHKey returns a private key as ssh-keygen writes it, and its signer.
func NewSSHKey(t testing.TB) ([]byte, ssh.Signer) {
	t.Helper()
	_, key, generateErr := ed25519.GenerateKey(rand.Reader)
	block, marshalErr := ssh.MarshalPrivateKey(key, "")
	signer, err := ssh.NewSignerFromKey(key)
	if err := errors.Join(generateErr, marshalErr, err); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(block), signer
}

// ServeSSH also serves the repository over SSH.
func (g *Git) ServeSSH() SSHAccess {
	g.t.Helper()
	_, host := NewSSHKey(g.t)
	return g.ServeSSHAs(host)
}

// ServeSSHAs is ServeSSH with a given host key, which may be a certificate.
func (g *Git) ServeSSHAs(host ssh.Signer) SSHAccess {
	g.t.Helper()
	identity, user := NewSSHKey(g.t)
	// Clients prefer this kind of key, unless they heed which kind they know.
	otherKey, generateErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	otherHost, signerErr := ssh.NewSignerFromKey(otherKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(generateErr, signerErr, err); err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { listener.Close() })

	config := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if client.User() != "git" || !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(otherHost)
	config.AddHostKey(host)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go g.serveConnection(conn, config)
		}
	}()
	address := listener.Addr().String()
	known := knownhosts.Line([]string{address}, host.PublicKey()) + "\n"
	return SSHAccess{URL: "ssh://git@" + address + "/repo.git", Identity: identity, KnownHosts: []byte(known)}
}

func (g *Git) serveConnection(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	if g.down.Load() {
		return
	}
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var run struct{ Command string }
			isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &run) == nil
			if err := request.Reply(isExec, nil); err != nil || !isExec {
				continue
			}
			status := struct{ Code uint32 }{1}
			if run.Command == "git-upload-pack '/repo.git'" && g.uploadPack(channel) == nil {
				status.Code = 0
			}
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status)) // The client may have left.
			channel.Close()
		}
	}
}

func (g *Git) uploadPack(channel ssh.Channel) error {
	g.listings.Add(1)
	command := exec.Command(g.program, "upload-pack", g.dir)
	command.Env, command.Stdout, command.Stderr = gitEnvironment(), channel, channel.Stderr()
	stdin, err := command.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		request := bufio.NewReader(channel)
		if length, _ := request.Peek(4); len(length) == 4 && string(length) != "0000" {
			g.fetches.Add(1)
		}
		_, _ = io.Copy(stdin, request) // Either end may leave first.
	}()
	return command.Run()
}
