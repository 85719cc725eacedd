package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
)

const (
	defaultNamespace  = "default"
	defaultMaxHistory = 2
	// defaultTimeout limits hooks when timeoutSeconds is 0. Without one, a stuck hook would hold back its own fix.
	defaultTimeout = 15 * time.Minute
	// neverByItself keeps a version range from moving between commits.
	neverByItself = 10 * 365 * 24 * time.Hour
)

// keepCRDs is what Fleet does to rendered CRDs. A takeover would see its absence as a change.
var keepCRDs = v1alpha1.Patch{
	Target:   &v1alpha1.PatchTarget{Kind: "CustomResourceDefinition"},
	Optional: true,
	Patch:    "metadata:\n  annotations:\n    helm.sh/resource-policy: keep\n",
}

// releaseKey takes merged options, and the GitRepo's targetNamespace.
func (b *Bundle) releaseKey(o options, targetNamespace string) types.NamespacedName {
	return types.NamespacedName{
		Namespace: cmp.Or(targetNamespace, o.Namespace, o.DefaultNamespace, defaultNamespace),
		Name:      cmp.Or(o.helm().ReleaseName, Normalise(b.Name)),
	}
}

// releaseSpec translates merged options, apart from the values and the account.
func (b *Bundle) releaseSpec(o options, in Input) (v1alpha1.ReleaseSpec, error) {
	helm := o.helm()
	at := b.releaseKey(o, in.repo().TargetNamespace)
	spec := v1alpha1.ReleaseSpec{
		ReleaseName:       at.Name,
		TargetNamespace:   at.Namespace,
		ForceNamespace:    cmp.Or(in.repo().TargetNamespace, o.Namespace) != "",
		CreateNamespace:   ptr.Deref(o.CreateNamespace, true) && !in.Policy.NoNamespaceCreation,
		NamespaceMetadata: b.namespaceMetadata(),
		DependsOn:         dependencies(b.config.DependsOn),

		CRDs:                 v1alpha1.CRDsCreate,
		DeleteCRDsInUse:      o.DeleteCRDResources,
		SkipSchemaValidation: helm.SkipSchemaValidation,
		TakeOwnership:        helm.TakeOwnership,
		MaxHistory:           new(int32(cmp.Or(helm.MaxHistory, defaultMaxHistory))),
		Drift:                driftOf(o),
	}
	spec.ValuesFrom = valuesSources(helm.ValuesFrom, spec.TargetNamespace)
	if !o.DeleteCRDResources {
		spec.Patches = []v1alpha1.Patch{*keepCRDs.DeepCopy()}
	}
	if helm.Atomic {
		spec.OnFailure.Action = v1alpha1.FailureRollback
	}
	spec.Timeout = &metav1.Duration{Duration: cmp.Or(time.Duration(max(0, helm.TimeoutSeconds))*time.Second, defaultTimeout)}
	if helm.TimeoutSeconds > 0 || helm.Atomic {
		spec.WaitForJobs = helm.WaitForJobs
	} else {
		// Fleet then runs post-hooks at once, but still holds dependents and rollouts until the objects are healthy,
		// however long that takes.
		spec.WaitAfterHooks, spec.WaitWithoutLimit = true, true
	}
	if helm.Force || o.CorrectDrift != nil && o.CorrectDrift.Force {
		spec.OnImmutable = v1alpha1.ImmutableRecreate
	}
	if o.KeepResources {
		spec.DeletionPolicy = v1alpha1.DeletionOrphan
	}

	layout, err := b.layout(o)
	if err != nil {
		return spec, chartPlace(b.origin, helm).problem("%v", err)
	}
	if dir := b.kustomizeDir(o); dir != "" && layout.isChart() {
		spec.Kustomization = &v1alpha1.Kustomization{Files: maps.Clone(b.kustomizations[dir]), Dir: unlessTop(dir)}
	}
	if layout.format == "" {
		spec.Chart, err = withAccess(layout.remote, cmp.Or(helm.Repo, helm.Chart), in)
	} else {
		spec.Chart = b.gitChart(layout, o, in)
	}
	return spec, err
}

func (b *Bundle) gitChart(layout layout, o options, in Input) v1alpha1.Chart {
	git := &v1alpha1.GitSource{
		URL:     in.repo().Repo,
		Ref:     v1alpha1.GitRef{Commit: in.Commit},
		Root:    unlessTop(b.root),
		Path:    unlessTop(layout.dir),
		Format:  layout.format,
		Exclude: v1alpha1.GitExclude{Hidden: true, IgnoreFile: ignoreFile, Paths: b.leftOut()},
	}
	switch layout.format {
	case v1alpha1.FormatChart:
		git.Dependencies = dependencyAccess(in)
		git.Dependencies.Skip = o.helm().DisableDependencyUpdate
	case v1alpha1.FormatKustomize:
		git.ChartName = cmp.Or(in.ChartName, b.Name)
	case v1alpha1.FormatYAML:
		git.ChartName, git.RenderTemplates = cmp.Or(in.ChartName, b.Name), true
		git.Exclude.Paths = append(git.Exclude.Paths, configNames[1], overlaysDir)
		git.Exclude.FoldersWith = append(slices.Clone(configNames), chartName)
		for _, name := range o.YAML.Overlays {
			if dir := b.overlayDir(name); dir != "" {
				git.Overlays = append(git.Overlays, dir)
			}
		}
	}
	return v1alpha1.Chart{Git: git, SecretRef: secretRef(in.GitSecret), InsecureSkipTLSVerify: in.repo().InsecureSkipTLSVerify}
}

// withAccess gives the credentials only to an address that the GitRepo allows, since anyone who can commit chooses the address.
// In a HelmOp, one person chooses both.
func withAccess(chart v1alpha1.Chart, address string, in Input) (v1alpha1.Chart, error) {
	chart = in.Helm.reaching(chart, address)
	if chart.Repo != "" {
		chart.Interval = &metav1.Duration{Duration: neverByItself}
		if in.keepsVersions() && (source.Ref{Repo: chart.Repo, Name: chart.Name, Version: chart.Version}).Floating() {
			chart.KeepVersions = cmp.Or(chart.Version, "*")
		}
	}
	if in.HelmOp != nil {
		chart.SecretRef = secretRef(in.Helm.Secret)
	} else if pattern := in.repo().HelmRepoURLRegex; pattern != "" {
		allowed, err := regexp.Compile(pattern)
		if err != nil {
			return chart, fmt.Errorf("the GitRepo's helmRepoURLRegex is not valid: %w", err)
		}
		if match := allowed.FindStringIndex(address); match != nil && match[0] == 0 {
			chart.SecretRef = secretRef(cmp.Or(in.Helm.Secret, in.Helm.AnonymousSecret))
		}
	}
	return chart, nil
}

// reaching adds all but the credentials.
func (a ChartAccess) reaching(chart v1alpha1.Chart, address string) v1alpha1.Chart {
	chart.SecretRef, chart.InsecureSkipTLSVerify = secretRef(a.AnonymousSecret), a.InsecureSkipTLSVerify
	chart.PlainHTTP = a.PlainHTTP && !isWebAddress(address)
	return chart
}

// dependencyAccess is withAccess for subcharts, whose addresses are not known until the chart is read.
func dependencyAccess(in Input) v1alpha1.GitDependencies {
	access := v1alpha1.GitDependencies{PlainHTTP: in.Helm.PlainHTTP, InsecureSkipTLSVerify: in.Helm.InsecureSkipTLSVerify}
	switch pattern := in.repo().HelmRepoURLRegex; {
	case pattern != "" && in.Helm.Secret != "":
		access.URLPattern, access.SecretRef = pattern, secretRef(in.Helm.Secret)
	case in.Helm.AnonymousSecret != "":
		access.URLPattern, access.SecretRef = ".", secretRef(in.Helm.AnonymousSecret)
	}
	return access
}

func secretRef(name string) *v1alpha1.SecretRef {
	if name == "" {
		return nil
	}
	return &v1alpha1.SecretRef{Name: name}
}

func unlessTop(dir string) string {
	if dir == "." {
		return ""
	}
	return dir
}

// namespaceMetadata takes the entries of every customization, matching or not, as Fleet does.
func (b *Bundle) namespaceMetadata() *v1alpha1.NamespaceMetadata {
	var all v1alpha1.NamespaceMetadata
	for _, block := range b.blocks() {
		all.Labels = overlaid(all.Labels, block.NamespaceLabels)
		all.Annotations = overlaid(all.Annotations, block.NamespaceAnnotations)
	}
	maps.DeleteFunc(all.Labels, func(key, _ string) bool { return protectedLabel(key) })
	if len(all.Labels)+len(all.Annotations) == 0 {
		return nil
	}
	return &all
}

func dependencies(declared []fleetv1.Dependency) []v1alpha1.Dependency {
	var all []v1alpha1.Dependency
	for _, dependency := range declared {
		next := v1alpha1.Dependency{Selector: dependency.Selector.DeepCopy()}
		if next.Selector == nil {
			next.Name = dependency.Name
		} else if dependency.Name != "" {
			next.Selector.MatchLabels = overlaid(next.Selector.MatchLabels, map[string]string{NameLabel: dependency.Name})
		}
		all = append(all, next)
	}
	return all
}

func valuesSources(entries []fleetv1.ValuesFrom, releaseNamespace string) []v1alpha1.ValuesSource {
	var sources []v1alpha1.ValuesSource
	add := func(kind string, ref *fleetv1.KeyRef) {
		if ref != nil {
			sources = append(sources, v1alpha1.ValuesSource{
				Kind: kind, Name: ref.Name, Key: ref.Key, Overrides: true,
				TargetClusterNamespace: cmp.Or(ref.Namespace, releaseNamespace),
			})
		}
	}
	for _, entry := range entries {
		add("ConfigMap", entry.ConfigMap)
		add("Secret", entry.Secret)
	}
	return sources
}
