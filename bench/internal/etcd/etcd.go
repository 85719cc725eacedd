// Package etcd runs a real etcd, with its default settings, as a child of the
// calling program. A process of its own keeps its CPU time apart.
package etcd

import (
	"bufio"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"

	"pawl.dev/pawl/internal/devcluster/child"
)

const dirVariable = "PAWL_BENCH_ETCD_DIR"

// Server is a running etcd.
type Server struct {
	*child.Process
	URL string
}

// Start serves on loopback, with the data in dir. The program must call ServeIfChild.
func Start(dir string) (*Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = []string{dirVariable + "=" + dir}, os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		process.Kill()
		return nil, fmt.Errorf("etcd did not start: %w", err)
	}
	return &Server{Process: process, URL: "http://" + strings.TrimSpace(address)}, nil
}

// ServeIfChild never returns in a process that Start made.
func ServeIfChild() {
	if dir := os.Getenv(dirVariable); dir != "" {
		fmt.Fprintln(os.Stderr, "etcd:", serve(dir))
		os.Exit(1)
	}
}

func serve(dir string) error {
	config := embed.NewConfig()
	config.Dir, config.LogLevel = dir, "error"
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}, nil
	config.EnableGRPCGateway = false
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	<-server.Server.ReadyNotify()
	fmt.Println(server.Clients[0].Addr())
	return <-server.Err()
}
