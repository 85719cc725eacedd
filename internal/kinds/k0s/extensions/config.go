package extensions

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/utils/ptr"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds/k0s"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/yamlslip"
)

// config is spec.extensions.helm.
type config struct {
	repositories k0s.RepositoryList
	// charts is nil unless there is a list. Only a list, even an empty one, may prune.
	charts []v1beta1.ChartSpec
}

// errNoHelm is for a configuration without spec.extensions.helm, which is how a truncated file often reads.
var errNoHelm = errors.New("it has no document of kind ClusterConfig with spec.extensions.helm")

// parse reads a k0s configuration. Its errors quote no text that could be a password.
// A file is held to known keys, while the API server has checked an object, perhaps for a newer k0s.
func parse(text []byte, isFile bool) (*config, error) {
	if slip := yamlslip.Find(text); slip != nil {
		return nil, slip
	}
	var found *config
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, withoutContent(err)
		}
		r := &reader{isFile: isFile}
		root := r.mapping(document.Content[0], "")
		if kind := root.text("kind"); kind != "" && kind != "ClusterConfig" {
			continue
		}
		if helm := root.child("spec").child("extensions").child("helm"); helm.fields != nil {
			if found != nil {
				r.fail(helm.node, helm.path, "is in a second document too; keep one")
			}
			found = readHelm(helm)
		}
		if r.err != nil {
			return nil, r.err
		}
	}
	if found == nil {
		return nil, errNoHelm
	}
	return found, nil
}

// syntaxError matches the parser's messages that consist of fixed words only.
var syntaxError = regexp.MustCompile(`^yaml: ((line \d+: )?` +
	`(did not find|could not find|found|mapping|block sequence|invalid (leading|trailing) UTF|control characters).*)$`)

func withoutContent(err error) error {
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("invalid YAML: %s", match[1])
	}
	return errors.New("invalid YAML: " +
		"look for an unknown alias, as in an unquoted value that begins with *, and save the file as UTF-8")
}

func readHelm(helm mapping) *config {
	helm.allow("concurrencyLevel", "repositories", "charts")
	read := &config{}
	for _, entry := range helm.list("repositories") {
		read.repositories = append(read.repositories, readRepository(entry))
	}
	entries := helm.list("charts")
	if entries != nil {
		read.charts = []v1beta1.ChartSpec{}
	}
	for _, entry := range entries {
		chart := readChart(entry)
		sameName := func(other v1beta1.ChartSpec) bool { return other.ReleaseName == chart.ReleaseName }
		if slices.ContainsFunc(read.charts, sameName) {
			entry.fail(entry.node, entry.path, "has the name of an earlier chart; rename or remove one")
		}
		chart.Repository = read.repositories.For(chart.ChartName)
		read.charts = append(read.charts, chart)
	}
	return read
}

func readRepository(entry mapping) k0s.NamedRepository {
	entry.allow("name", "url", "username", "password", "caFile", "certFile", "keyfile", "insecure")
	return k0s.NamedRepository{Name: entry.required("name"), Repository: v1beta1.Repository{
		URL: entry.required("url"), Username: entry.text("username"), Password: entry.text("password"),
		CAFile: entry.text("caFile"), CertFile: entry.text("certFile"), KeyFile: entry.text("keyfile"),
		Insecure: scalar[bool](entry, "insecure", "true or false"),
	}}
}

func readChart(entry mapping) v1beta1.ChartSpec {
	entry.allow("name", "chartname", "namespace", "version", "values", "timeout", "forceUpgrade", "order")
	chart := v1beta1.ChartSpec{
		ReleaseName: entry.required("name"), ChartName: entry.required("chartname"), Namespace: entry.required("namespace"),
		Version: entry.text("version"), Timeout: readTimeout(entry).String(),
		ForceUpgrade: scalar[bool](entry, "forceUpgrade", "true or false"),
		Order:        ptr.Deref(scalar[int](entry, "order", "a whole number"), 0),
	}
	// k0s ends the text with one line break, which is part of a value that is a block at the very end.
	if values := strings.TrimRight(entry.text("values"), "\n"); values != "" {
		chart.Values = values + "\n"
	}
	if err := k0s.CheckRelease(manifest.Release{Namespace: chart.Namespace, Name: chart.ReleaseName}); err != nil {
		entry.fail(entry.node, entry.path, "is refused: "+err.Error())
	}
	return chart
}

func readTimeout(entry mapping) time.Duration {
	text := entry.text("timeout")
	if nanoseconds, err := strconv.ParseInt(text, 10, 64); err == nil || text == "" {
		return time.Duration(nanoseconds)
	}
	timeout, err := time.ParseDuration(text)
	if err != nil {
		entry.failAt("timeout", "must be a duration, such as 10m")
	}
	return timeout
}
