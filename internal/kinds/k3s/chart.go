package k3s

import (
	"net"
	"os"
	"strings"

	"k8s.io/client-go/rest"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
)

const (
	apiPlaceholder = "%{KUBERNETES_API}%"
	stablePrefix   = "stable/"
	stableRepo     = "https://charts.helm.sh/stable"
)

// APIAddress returns the API server's host and port: those that a pod is given, or else those of connection, which may be nil.
func APIAddress(connection *rest.Config) string {
	if host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"); host != "" && port != "" {
		return net.JoinHostPort(host, port)
	}
	if connection == nil {
		return ""
	}
	server, _, err := rest.DefaultServerUrlFor(connection)
	if err != nil {
		return "" // No client can be made from it either, which is reported at the start.
	}
	return server.Host
}

func (f FrontEnd) chartRef(spec helmv1.HelmChartSpec) (source.Ref, error) {
	if spec.ChartContent != "" {
		return source.Ref{Content: kinds.DecodeContent(spec.ChartContent)}, nil
	}
	ref := source.Ref{
		Version: spec.Version, PlainHTTP: spec.PlainHTTP,
		InsecureSkipTLSVerify: spec.InsecureSkipTLSVerify, PassCredentials: spec.AuthPassCredentials,
	}
	chart := strings.ReplaceAll(strings.TrimSpace(spec.Chart), apiPlaceholder, f.APIAddress)
	switch isURL := strings.Contains(chart, "://"); {
	case isURL && spec.Repo != "":
		return ref, fault.Permanent(source.ReasonInvalidReference,
			"spec.chart is a whole address, so spec.repo cannot apply; remove spec.repo")
	case isURL:
		ref.URL = chart
	case spec.Repo != "":
		ref.Repo, ref.Name = spec.Repo, chart
	case strings.HasPrefix(chart, stablePrefix):
		ref.Repo, ref.Name = stableRepo, strings.TrimPrefix(chart, stablePrefix)
	default:
		return ref, fault.Permanent(source.ReasonInvalidReference,
			"spec.chart is no https:// or oci:// address and spec.repo is empty; set spec.repo to the chart's repository")
	}
	return ref, nil
}
