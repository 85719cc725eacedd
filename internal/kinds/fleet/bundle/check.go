package bundle

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

const fleetsOwn = "is Fleet's own field and is not supported; remove it"

// check refuses what is invalid or would do harm if ignored, and warns of the rest that has no effect.
// It also settles the bundle's name.
func (b *Bundle) check(warnings *problems) error {
	config, at := &b.config, b.origin
	if err := checkName(config.Name, at.key("name"), validation.DNS1123LabelMaxLength); err != nil {
		return err
	}
	if b.Name = cmp.Or(config.Name, b.Name); strings.HasPrefix(b.Name, reservedPrefix) {
		return at.key("name").problem(
			"the bundle's name %s starts with %s, which is kept for Fleet's own agent; give it another in fleet.yaml",
			b.Name, reservedPrefix)
	}
	if config.Mode != "" && config.Mode != firstMatch && config.Mode != allMatches {
		return at.key("targetCustomizationMode").that("must be %s or %s", firstMatch, allMatches)
	}
	if len(config.TargetRestrictions) > 0 {
		return at.key("targetRestrictions").that("is Fleet's own field and is not supported; use overrideTargets")
	}
	if len(config.ImageScans) > 0 {
		warnings.add(at.key("imageScans").that(
			"is not supported: images stay as the repository has them; update their tags with another tool"))
	}
	for key := range config.Labels {
		if strings.HasPrefix(key, ownPrefix) {
			warnings.add(at.key("labels").key(key).unsupported(
				"has no effect, since labels under %s are Pawl's own; choose another", ownPrefix))
			delete(config.Labels, key)
		}
	}
	for _, block := range b.blocks() {
		if err := block.check(); err != nil {
			return err
		}
		block.warn(warnings)
	}
	return cmp.Or(
		checkLabels(config.Labels, at.key("labels")),
		checkDependencies(config.DependsOn, at.key("dependsOn"), warnings),
		config.RolloutStrategy.check(at.key("rolloutStrategy"), warnings),
		b.checkTargets(warnings))
}

func (b *Bundle) checkTargets(warnings *problems) error {
	for i, target := range b.config.OverrideTargets {
		if err := checkCriteria(target, b.origin.key("overrideTargets").item(i), warnings); err != nil {
			return err
		}
	}
	for _, customization := range b.config.Customizations {
		if err := checkCriteria(customization.GitTarget, customization.origin, warnings); err != nil {
			return err
		}
	}
	return nil
}

func checkCriteria(target fleetv1.GitTarget, at place, warnings *problems) error {
	if target == (fleetv1.GitTarget{Name: target.Name}) {
		warnings.add(at.that("matches no cluster; add a criterion, or clusterSelector: {} for all"))
	}
	return cmp.Or(
		checkSelector(target.ClusterSelector, at.key("clusterSelector")),
		checkSelector(target.ClusterGroupSelector, at.key("clusterGroupSelector")))
}

func checkSelector(selector *metav1.LabelSelector, at place) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return at.that("is not a valid selector: %v", err)
	}
	return nil
}

func checkName(name string, at place, limit int) error {
	if name != "" && (len(name) > limit || validation.IsDNS1123Subdomain(name) != nil) {
		return at.that(
			"%q must be at most %d lower-case letters, digits, dots and dashes, and start and end with a letter or digit",
			name, limit)
	}
	return nil
}

func checkNamespace(name string, at place) error {
	if name != "" && validation.IsDNS1123Label(name) != nil {
		return at.that("%q must be at most 63 lower-case letters, digits and dashes, and start and end with a letter or digit",
			name)
	}
	return nil
}

func checkLabels(labels map[string]string, at place) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if causes := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(labels[key])...); len(causes) > 0 {
			return at.key(key).that("is not a valid label: %s", causes[0])
		}
	}
	return nil
}

var states = []fleetv1.State{
	fleetv1.StateReady, fleetv1.StateNotReady, fleetv1.StatePending, fleetv1.StateOutOfSync,
	fleetv1.StateModified, fleetv1.StateWaitApplied, fleetv1.StateErrApplied,
}

func checkDependencies(dependencies []fleetv1.Dependency, list place, warnings *problems) error {
	for i, dependency := range dependencies {
		at := list.item(i)
		if dependency.Name == "" && dependency.Selector == nil {
			return at.that("needs a name or a selector")
		}
		nameErr := checkName(dependency.Name, at.key("name"), validation.DNS1123LabelMaxLength)
		if err := cmp.Or(nameErr, checkSelector(dependency.Selector, at.key("selector"))); err != nil {
			return err
		}
		for j, state := range dependency.AcceptedStates {
			if !slices.Contains(states, state) {
				return at.key("acceptedStates").item(j).that("must be one of %v", states)
			} else if state != fleetv1.StateReady && state != fleetv1.StateModified {
				warnings.add(at.key("acceptedStates").unsupported(
					"is not supported: the bundle waits until its dependency is Ready or Modified; list only those"))
			}
		}
	}
	return nil
}

func (b block) check() error {
	at, helm := b.origin, b.helm()
	switch {
	case len(b.DownstreamResources) > 0:
		return at.key("downstreamResources").that("is not supported, and the bundle would run without them; " +
			"put the objects in each cluster by other means and remove the key")
	case b.AllowedTargetNamespaceSelector != nil:
		return at.key("allowedTargetNamespaceSelector").that(
			"is not supported, and nothing would enforce it; limit the bundle with serviceAccount and remove the key")
	case strings.HasPrefix(helm.ReleaseName, reservedPrefix):
		return at.key("helm").key("releaseName").that("starts with %s, which is kept for Fleet's own agent; choose another",
			reservedPrefix)
	case helm.MaxHistory < 0:
		return at.key("helm").key("maxHistory").that("must not be negative")
	case helm.MaxHistory > math.MaxInt32:
		return at.key("helm").key("maxHistory").that("must be at most %d", math.MaxInt32)
	case helm.TimeoutSeconds > math.MaxInt32:
		return at.key("helm").key("timeoutSeconds").that("must be at most %d", math.MaxInt32)
	}
	for i, entry := range helm.ValuesFrom {
		at := at.key("helm").key("valuesFrom").item(i)
		err := cmp.Or(checkKeyRef(entry.ConfigMap, at.key("configMapKeyRef")), checkKeyRef(entry.Secret, at.key("secretKeyRef")))
		if err != nil {
			return err
		}
	}
	return cmp.Or(
		checkNamespace(b.Namespace, at.key("namespace")),
		checkNamespace(b.DefaultNamespace, at.key("defaultNamespace")),
		checkName(b.ServiceAccount, at.key("serviceAccount"), validation.DNS1123SubdomainMaxLength),
		checkName(helm.ReleaseName, at.key("helm").key("releaseName"), maxReleaseName),
		checkLabels(b.NamespaceLabels, at.key("namespaceLabels")))
}

func checkKeyRef(r *fleetv1.KeyRef, at place) error {
	switch {
	case r == nil:
		return nil
	case r.Name == "":
		return at.that("needs a name")
	}
	return cmp.Or(
		checkName(r.Name, at.key("name"), validation.DNS1123SubdomainMaxLength),
		checkNamespace(r.Namespace, at.key("namespace")))
}

func (b block) warn(warnings *problems) {
	const (
		onlyAtTop  = "has no effect in a customization, as in Fleet; set it at the top level"
		everywhere = "applies to all of the bundle's clusters, matching or not, as in Fleet; move it to the top level"
	)
	at, inHelm, helm := b.origin, b.origin.key("helm"), b.helm()
	if len(b.Ignore.Conditions) > 0 {
		warnings.add(at.key("ignore").key("conditions").unsupported("is not supported: health is judged by fixed rules; remove it"))
	}
	if len(b.Overwrites) > 0 {
		warnings.add(at.key("overwrites").unsupported(fleetsOwn))
	}
	keepsFailures := b.CorrectDrift != nil && b.CorrectDrift.KeepFailHistory
	for _, rule := range []struct {
		applies bool
		at      place
		message string
	}{
		{b.DeleteNamespace, at.key("deleteNamespace"), "has no effect here, as in Fleet; delete the namespace yourself"},
		{b.ForceSyncGeneration != 0, at.key("forceSyncGeneration"), "has no effect here; change it in the GitRepo"},
		{keepsFailures, at.key("correctDrift").key("keepFailHistory"), "has no effect, since a repair adds no revision"},
		{!b.top && b.CreateNamespace != nil, at.key("createNamespace"), onlyAtTop},
		{!b.top && b.DeleteCRDResources, at.key("deleteCRDResources"), onlyAtTop},
		{!b.top && helm.MaxHistory != 0, inHelm.key("maxHistory"), onlyAtTop},
		{!b.top && helm.SkipSchemaValidation, inHelm.key("skipSchemaValidation"), onlyAtTop},
		{!b.top && helm.DisableDependencyUpdate, inHelm.key("disableDependencyUpdate"), onlyAtTop},
		{!b.top && len(b.NamespaceLabels) > 0, at.key("namespaceLabels"), everywhere},
		{!b.top && len(b.NamespaceAnnotations) > 0, at.key("namespaceAnnotations"), everywhere},
	} {
		if rule.applies {
			warnings.add(rule.at.that("%s", rule.message))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(b.NamespaceLabels)) {
		if protectedLabel(key) {
			at := at.key("namespaceLabels").key(key)
			warnings.add(at.that("is never set, as in Fleet; put it on a Namespace object in the bundle"))
		}
	}
	for i, patch := range b.Diff.ComparePatches {
		ignoreRules(patch, at.key("diff").key("comparePatches").item(i), warnings)
	}
}

// protectedLabel keeps a bundle from loosening its own namespace's pod security.
func protectedLabel(key string) bool {
	return key == corev1.LabelMetadataName || strings.HasPrefix(key, "pod-security.kubernetes.io/")
}
