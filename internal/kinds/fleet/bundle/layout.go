package bundle

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
)

const (
	chartName   = "Chart.yaml"
	overlaysDir = "overlays"
	ociScheme   = "oci://"
)

// layout is what a bundle is made of, for one set of options.
type layout struct {
	// format is empty for a chart from elsewhere.
	format v1alpha1.GitFormat
	// dir is the folder of the chart or Kustomization in the bundle.
	dir string
	// remote has the address of a chart from elsewhere.
	remote v1alpha1.Chart
}

func (l layout) isChart() bool { return l.format == "" || l.format == v1alpha1.FormatChart }

// layout prefers a chart in the bundle even to helm.repo, as Fleet does.
func (b *Bundle) layout(o options) (layout, error) {
	helm := o.helm()
	dir := relative(helm.Chart)
	switch {
	case (helm.Chart != "" || helm.Repo == "") && b.content.has(path.Join(dir, chartName)):
		return layout{format: v1alpha1.FormatChart, dir: dir}, nil
	case helm.Repo != "" || !b.content.hasFolder(dir):
		remote, err := remoteChart(helm)
		return layout{remote: remote}, err
	case b.kustomizeDir(o) != "":
		return layout{format: v1alpha1.FormatKustomize, dir: b.kustomizeDir(o)}, nil
	}
	return layout{format: v1alpha1.FormatYAML, dir: "."}, nil
}

// remoteChart's errors quote no address, since one may hold a password.
func remoteChart(helm fleetv1.HelmOptions) (v1alpha1.Chart, error) {
	switch {
	case strings.HasPrefix(helm.Repo, ociScheme):
		return registryChart(helm.Repo, helm.Version)
	case helm.Repo != "" && !isWebAddress(helm.Repo):
		return v1alpha1.Chart{}, errors.New("helm.repo must start with https://, http:// or oci://")
	case helm.Repo != "" && helm.Chart == "":
		return v1alpha1.Chart{}, errors.New("helm.repo needs helm.chart, the chart's name in that repository")
	case helm.Repo != "":
		return v1alpha1.Chart{Repo: helm.Repo, Name: helm.Chart, Version: helm.Version}, checkAddress(helm.Repo)
	case strings.HasPrefix(helm.Chart, ociScheme):
		return registryChart(helm.Chart, helm.Version)
	case isArchiveAddress(helm.Chart):
		return v1alpha1.Chart{URL: helm.Chart}, checkAddress(helm.Chart)
	case strings.Contains(helm.Chart, ":"):
		return v1alpha1.Chart{}, errors.New("helm.chart is a Git address or a folder in an archive, which is not supported; " +
			"publish the chart to a repository or registry, copy it into the bundle, or give its repository a GitRepo of its own")
	case !within(".", relative(helm.Chart)):
		return v1alpha1.Chart{}, fmt.Errorf(
			"helm.chart %q leaves the bundle's folder; move fleet.yaml to a folder above the chart", helm.Chart)
	}
	return v1alpha1.Chart{}, fmt.Errorf(
		"helm.chart %q is no folder of the bundle; correct the path, unpack the chart there, or set helm.repo", helm.Chart)
}

func isWebAddress(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

func isArchiveAddress(address string) bool {
	parsed, err := url.Parse(address)
	isGitOrFolder := err == nil && (strings.Contains(parsed.Path, "//") || strings.HasSuffix(parsed.Path, ".git"))
	return isWebAddress(address) && !isGitOrFolder
}

func checkAddress(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Host == "":
		return errors.New("the chart's address is not a valid URL")
	case parsed.User != nil:
		return errors.New("the chart's address holds a login; move it to the Secret that helmSecretName names")
	}
	return nil
}

func registryChart(address, version string) (v1alpha1.Chart, error) {
	repo, name := path.Split(strings.TrimRight(address, "/"))
	switch {
	case len(repo) <= len(ociScheme):
		return v1alpha1.Chart{}, errors.New("an oci:// address must end in the chart's name")
	case strings.ContainsAny(name, ":@"):
		return v1alpha1.Chart{URL: repo + name}, checkAddress(address)
	}
	return v1alpha1.Chart{Repo: strings.TrimSuffix(repo, "/"), Name: name, Version: version}, checkAddress(address)
}

// checkLayouts finds a bad chart even if no cluster uses it yet, and warns of the keys that the layout leaves unused.
func (b *Bundle) checkLayouts(warnings *problems) error {
	for _, block := range b.blocks() {
		merged, at, helm := merge(b.config.options, *block.options), block.origin, block.helm()
		layout, err := b.layout(merged)
		if err != nil {
			return chartPlace(at, helm).problem("%v", err)
		}
		if dir := block.Kustomize.Dir; !within(".", relative(dir)) {
			return at.key("kustomize").key("dir").that("%q leaves the bundle's folder; move fleet.yaml to a folder above it", dir)
		} else if dir != "" && b.kustomizeDir(merged) == "" {
			warnings.add(at.key("kustomize").key("dir").that(
				"has no %s, so Kustomize is not run, as in Fleet; correct the path or the file's name", kustomizationName))
		}
		if block.top && helm.Chart != "" && !layout.isChart() {
			warnings.add(at.key("helm").key("chart").that("has no %s, so the bundle is not taken for a chart, as in Fleet",
				chartName))
		}
		if block.top && helm.Repo != "" && layout.format == v1alpha1.FormatChart {
			warnings.add(at.key("helm").key("repo").that(
				"has no effect, since the bundle has a chart in the folder %s, as in Fleet", layout.dir))
		}
		for i, overlay := range block.YAML.Overlays {
			if at := at.key("yaml").key("overlays").item(i); layout.format != v1alpha1.FormatYAML {
				warnings.add(at.that("has no effect on a chart or a Kustomization, as in Fleet"))
			} else if b.overlayDir(overlay) == "" {
				warnings.add(at.that("has no effect, since %s/ has no folder %s", overlaysDir, overlay))
			}
		}
	}
	return nil
}

func chartPlace(at place, helm fleetv1.HelmOptions) place {
	if helm.Repo != "" {
		return at.key("helm").key("repo")
	}
	return at.key("helm").key("chart")
}

// overlayDir returns "" if there is no such overlay.
func (b *Bundle) overlayDir(name string) string {
	if dir := path.Join(overlaysDir, name); strings.HasPrefix(dir, overlaysDir+"/") && b.content.hasFolder(dir) {
		return dir
	}
	return ""
}
