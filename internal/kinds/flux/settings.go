package flux

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/kinds"
)

// settingsAnnotation has those of the controller's flags that change a HelmRelease's intent, for commands to follow.
const settingsAnnotation = "pawl.dev/controller-flags"

// Settings are what the flags of Pawl's controller, or of helm-controller, say about HelmReleases.
type Settings struct {
	Options
	// Shard is a label selector.
	Shard string
	// Compat, Confined and Trusted are Pawl's flags of those names. Trusted is nil for the default.
	Compat   []string
	Confined bool
	Trusted  []string
}

func parseSettings(arguments []string) (s Settings, _ error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	s.AddFlags(flags)
	flags.StringVar(&s.Shard, "shard-selector", "", "")
	flags.StringVar(&s.Shard, "watch-label-selector", "", "")
	flags.StringSliceVar(&s.Compat, "compat", nil, "")
	flags.BoolVar(&s.Confined, "compat-confined", false, "")
	flags.StringSliceVar(&s.Trusted, "trusted-namespaces", nil, "")
	err := flags.Parse(arguments)
	return s, err
}

// settingsOf puts variables into the arguments as the kubelet does, if the Deployment itself has their values.
func settingsOf(deployment appsv1.Deployment) (Settings, error) {
	var arguments []string
	for _, container := range deployment.Spec.Template.Spec.Containers {
		var variables []string
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from == nil {
				variables = append(variables, "$("+variable.Name+")", variable.Value)
			} else if from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
				variables = append(variables, "$("+variable.Name+")", deployment.Namespace)
			}
		}
		expand := strings.NewReplacer(variables...)
		for _, argument := range slices.Concat(container.Command, container.Args) {
			arguments = append(arguments, expand.Replace(argument))
		}
	}
	settings, err := parseSettings(arguments)
	if err != nil {
		return settings, fmt.Errorf("the arguments of Deployment %s/%s: %w", deployment.Namespace, deployment.Name, err)
	}
	return settings, nil
}

// Flags returns those of pawl manifests that give these settings.
func (s Settings) Flags() []string {
	flags := append([]string{"--compat=" + cmp.Or(strings.Join(s.Compat, ","), "flux")}, s.Options.Flags()...)
	if s.Shard != "" {
		flags = append(flags, "--shard-selector="+s.Shard)
	}
	if s.Confined {
		flags = append(flags, "--compat-confined")
	}
	if s.Trusted != nil {
		flags = append(flags, "--trusted-namespaces="+strings.Join(s.Trusted, ","))
	}
	return flags
}

func (s Settings) trusted() []string {
	if s.Trusted == nil {
		return kinds.DefaultTrusted()
	}
	return s.Trusted
}

// Covers reports whether a controller with these settings serves a HelmRelease.
func (s Settings) Covers(declared *helmv2.HelmRelease) bool {
	shard, err := labels.Parse(s.Shard)
	return err == nil && shard.Matches(labels.Set(declared.Labels)) && (&FrontEnd{Options: s.Options}).Serves(declared)
}

// Lacks returns the flags by which other keeps tenants in bounds, and these settings do not.
func (s Settings) Lacks(other Settings) []string {
	lost := Options{
		NoCrossNamespaceRefs: other.NoCrossNamespaceRefs && !s.NoCrossNamespaceRefs,
		OwnNamespaceOnly:     other.OwnNamespaceOnly && !s.OwnNamespaceOnly,
	}
	if s.DefaultServiceAccount != other.DefaultServiceAccount {
		lost.DefaultServiceAccount = other.DefaultServiceAccount
	}
	return lost.Flags()
}

// joinedWith gives the settings of one controller in place of two shards. It keeps the limits on tenants of both.
func (s Settings) joinedWith(other Settings) Settings {
	s.Shard, s.OwnNamespaceOnly = "", s.OwnNamespaceOnly && other.OwnNamespaceOnly
	s.DefaultServiceAccount = cmp.Or(s.DefaultServiceAccount, other.DefaultServiceAccount)
	s.NoCrossNamespaceRefs = s.NoCrossNamespaceRefs || other.NoCrossNamespaceRefs
	s.InsecureKubeConfigExec = s.InsecureKubeConfigExec && other.InsecureKubeConfigExec
	return s
}

// withKnownGates also returns those that were on, and that Pawl lacks.
func (s Settings) withKnownGates() (_ Settings, lacking []string) {
	s.Gates = maps.Clone(s.Gates)
	for _, gate := range slices.Sorted(maps.Keys(s.Gates)) {
		if s.Gates[gate] && !slices.Contains(knownGates, gate) {
			delete(s.Gates, gate)
			lacking = append(lacking, gate)
		}
	}
	return s, lacking
}

func (f *FrontEnd) noteSettings(declared *helmv2.HelmRelease) {
	if flags := (Options{DefaultServiceAccount: f.DefaultServiceAccount, Gates: f.Gates}).Flags(); len(flags) > 0 {
		declared.Annotations = labels.Merge(declared.Annotations, labels.Set{settingsAnnotation: strings.Join(flags, " ")})
	} else {
		delete(declared.Annotations, settingsAnnotation)
	}
}

// asNotedOn returns a command's front end with the flags of the controller that serves a HelmRelease, if Pawl does.
// A tenant can forge the note, and so it holds nothing that the spec could not say.
func (f FrontEnd) asNotedOn(declared *helmv2.HelmRelease) *FrontEnd {
	f.asUser = true
	noted, err := parseSettings(strings.Fields(declared.Annotations[settingsAnnotation]))
	if err == nil && f.ServerOf(declared) == kinds.Pawl {
		f.DefaultServiceAccount, f.Gates = cmp.Or(f.DefaultServiceAccount, noted.DefaultServiceAccount), noted.Gates
	}
	return &f
}
