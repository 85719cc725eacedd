package cluster

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/egress"
	"pawl.dev/pawl/internal/yamlslip"
)

// ErrUntrustedKubeconfig marks a kubeconfig that would use Pawl's own files or programs.
var ErrUntrustedKubeconfig = errors.New(
	"only a trusted namespace may do that; use inline credentials, such as token or client-key-data")

// Visit prepares to reach the cluster of a kubeconfig that someone else wrote, with no probe and no watch.
// The kubeconfig may not use this machine's files or programs.
func Visit(kubeconfig []byte) (*Cluster, error) {
	config, err := parseKubeconfig(kubeconfig, false)
	if err != nil {
		return nil, err
	}
	config.Wrap(newLink().guard)
	visited, err := New(config)
	if err != nil {
		return nil, errors.New("its certificates or its key cannot be read; check it with: kubectl --kubeconfig FILE version")
	}
	return visited, nil
}

// parseKubeconfig reads the current context, and nothing of Pawl's environment.
// Its errors quote no value: a parser's own might.
func parseKubeconfig(text []byte, trusted bool) (*rest.Config, error) {
	config, err := clientcmd.Load(bom.Decode(text))
	if err != nil {
		err = errors.New("it is not a kubeconfig; make one with: kubectl config view --minify --flatten")
	}
	if err = yamlslip.Check(text, err); err != nil {
		return nil, err
	}
	if config.CurrentContext == "" && len(config.Contexts) == 1 {
		for only := range config.Contexts {
			config.CurrentContext = only
		}
	}
	context := config.Contexts[config.CurrentContext]
	if context == nil {
		return nil, errors.New("its current-context names no context; set it to one")
	}
	cluster, user := config.Clusters[context.Cluster], config.AuthInfos[context.AuthInfo]
	if cluster == nil || cluster.Server == "" || user == nil {
		return nil, errors.New("its current context needs a cluster with a server, and a user; add them")
	}
	if field := localField(cluster, user); field != "" && !trusted {
		return nil, fmt.Errorf("it uses %s, and %w", field, ErrUntrustedKubeconfig)
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*config, config.CurrentContext, &clientcmd.ConfigOverrides{}, nil)
	parsed, err := loader.ClientConfig()
	if err != nil {
		return nil, errors.New("its current context cannot be used; check it with: kubectl --kubeconfig FILE version")
	}
	if parsed.ExecProvider != nil {
		parsed.ExecProvider.StdinUnavailable = true
	}
	return parsed, confine(parsed, egress.For(trusted))
}

// confine has a client connect only where policy allows.
func confine(config *rest.Config, policy egress.Policy) error {
	if policy == egress.Unrestricted {
		return nil
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return errors.New("its server is not a URL; write https://host:port")
	}
	findProxy := config.Proxy
	if findProxy == nil {
		findProxy = http.ProxyFromEnvironment
	}
	proxy, err := findProxy(&http.Request{URL: server})
	if err != nil {
		return errors.New("the environment's proxy cannot be used; check HTTPS_PROXY and HTTP_PROXY")
	}
	// Whoever runs Pawl chose the environment's proxy, which may be beside it.
	if proxy == nil || config.Proxy != nil {
		config.Dial = (&net.Dialer{Timeout: probeTimeout, Control: policy.Control}).DialContext
	}
	config.Proxy = policy.Through(proxy)
	return nil
}

// localField names a setting that runs a program or reads a file, or returns "".
func localField(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	switch {
	case user.Exec != nil:
		return "exec"
	case user.AuthProvider != nil:
		return "auth-provider"
	case user.TokenFile != "":
		return "tokenFile"
	case user.ClientCertificate != "":
		return "client-certificate"
	case user.ClientKey != "":
		return "client-key"
	case cluster.CertificateAuthority != "":
		return "certificate-authority"
	}
	return ""
}
