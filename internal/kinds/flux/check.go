package flux

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
)

// checkFields refuses what Pawl cannot honour.
func checkFields(spec helmv2.HelmReleaseSpec) error {
	invalid := func(format string, args ...any) error {
		return fault.Permanent(kinds.ReasonSpecInvalid, format, args...)
	}
	switch {
	case len(spec.Unknown) > 0:
		return invalid("Pawl does not know %s; remove that, or upgrade Pawl", strings.Join(spec.Unknown, ", "))
	case (spec.Chart == nil) == (spec.ChartRef == nil):
		return invalid("a HelmRelease needs exactly one of spec.chart and spec.chartRef; choose one")
	case spec.Upgrade.PreserveValues:
		return invalid("Pawl deploys only declared values, and cannot honour spec.upgrade.preserveValues; " +
			"declare what helm get values shows, and remove the field")
	case spec.KubeConfig != nil && (cmp.Or(spec.KubeConfig.SecretRef, &helmv2.SecretKey{}).Name == "" ||
		spec.KubeConfig.ConfigMapRef != nil):
		return invalid("Pawl cannot log in to a cloud as spec.kubeConfig.configMapRef asks; " +
			"put a kubeconfig in a Secret, and name that in spec.kubeConfig.secretRef")
	}
	for _, choice := range choicesOf(spec) {
		if choice.value != "" && !slices.Contains(choice.known, choice.value) {
			return invalid("Pawl does not know %q for %s; use one of: %s",
				choice.value, choice.field, strings.Join(choice.known, ", "))
		}
	}
	return nil
}

// choice is a field to which a newer Flux may add values.
type choice struct {
	field, value string
	known        []string
}

func choicesOf(spec helmv2.HelmReleaseSpec) []choice {
	crds, methods := namesIn(crdPolicies), []string{"auto", "disabled", "enabled"}
	strategies := []string{"RemediateOnFailure", retryOnFailure}
	choices := []choice{
		{"spec.postRenderStrategy", spec.PostRenderStrategy, namesIn(hookHandlings)},
		{"spec.waitStrategy.name", spec.WaitStrategy.Name, []string{legacyWait, "poller"}},
		{"spec.driftDetection.mode", spec.DriftDetection.Mode, namesIn(driftModes)},
		{"spec.install.crds", spec.Install.CRDs, crds},
		{"spec.install.strategy.name", spec.Install.Strategy.Name, strategies},
		{"spec.upgrade.crds", spec.Upgrade.CRDs, crds},
		{"spec.upgrade.strategy.name", spec.Upgrade.Strategy.Name, strategies},
		{"spec.upgrade.remediation.strategy", spec.Upgrade.Remediation.Strategy, []string{"rollback", "uninstall"}},
		{"spec.upgrade.serverSideApply", spec.Upgrade.ServerSideApply, methods},
		{"spec.upgrade.chartNameChangeStrategy", spec.Upgrade.ChartNameChangeStrategy, []string{"InPlaceUpdate", "Reinstall"}},
		{"spec.rollback.serverSideApply", spec.Rollback.ServerSideApply, methods},
		{"spec.uninstall.deletionPropagation", spec.Uninstall.DeletionPropagation, namesIn(propagations)},
	}
	for i, from := range spec.ValuesFrom {
		choices = append(choices, choice{fmt.Sprintf("spec.valuesFrom[%d].kind", i), from.Kind, []string{"ConfigMap", "Secret"}})
	}
	return choices
}

func namesIn[T any](table map[string]T) []string { return slices.Sorted(maps.Keys(table)) }
