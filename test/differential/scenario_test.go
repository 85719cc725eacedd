package differential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	h "pawl.dev/pawl/test/internal/harness"
)

// placeholder stands for a side's namespace, in fixtures and in facts. It keeps the sides' cluster-wide names apart.
const placeholder = "NAMESPACE"

// step installs or upgrades, unless it uninstalls.
type step struct {
	name string
	// chart is published as a new version. Without it, the previous step's is used.
	chart []h.Files
	options
	uninstall bool
	// kubectl is a command that someone runs first. Any further lines are its input.
	kubectl string
	// failing is the start of the names of pods that fail during the step.
	failing string
	// want holds patterns for some of Pawl's facts, so that the sides cannot agree by both doing nothing.
	want facts
	// differs is how Helm and Pawl must differ afterwards. Only the list of differences sets it.
	differs []rule
}

// scenario is played by Helm 3, Helm 4 and Pawl, each in a namespace of its own.
type scenario []step

// check plays the scenario and compares the sides after each step.
func (s scenario) check(t *testing.T) {
	var byHelm3, byHelm4, byPawl []facts
	runTogether(t, map[string]func(*testing.T){
		helm3.name: func(t *testing.T) { byHelm3 = s.play(h.New(t), helm3) },
		helm4.name: func(t *testing.T) { byHelm4 = s.play(h.New(t), helm4) },
		"Pawl": func(t *testing.T) {
			e := h.New(t)
			e.StartController()
			byPawl = s.play(e, pawl{})
		},
	})
	if byHelm3 == nil || byHelm4 == nil || byPawl == nil {
		t.Fatal("a side did not finish, so there is nothing to compare")
	}
	for i, step := range s {
		label := fmt.Sprintf("step %d (%s)", i+1, step.name)
		byPawl[i].want(t, label, step.want)
		wantAgreement(t, label, helm3, compare(byHelm3[i], byPawl[i]), step.differs)
		wantAgreement(t, label, helm4, compare(byHelm4[i], byPawl[i]), step.differs)
	}
}

func (s scenario) play(e *h.Env, side installer) []facts {
	var (
		results []facts
		current chart
		trace   = newTrace(e)
	)
	for i, step := range s {
		if step.chart != nil {
			current = publish(e, fmt.Sprintf("%d.0.0", i+1), step.chart)
		}
		neutral := facts{}
		for path, value := range step.take(e, side, current, trace) {
			neutral[strings.ReplaceAll(path, e.Namespace, placeholder)] = strings.ReplaceAll(value, e.Namespace, placeholder)
		}
		results = append(results, neutral)
	}
	return results
}

func (s step) take(e *h.Env, side installer, chart chart, trace *trace) facts {
	if s.kubectl != "" {
		command, stdin, _ := strings.Cut(strings.ReplaceAll(s.kubectl, placeholder, e.Namespace), "\n")
		e.Kubectl(stdin, strings.Fields(command)...)
	}
	if s.failing != "" {
		defer h.Cluster.Node.Fail(e.Namespace, s.failing)()
	}
	if s.uninstall {
		return observe(e, trace, side.uninstall(e))
	}
	return observe(e, trace, side.deploy(e, chart, s.options))
}

func publish(e *h.Env, version string, parts []h.Files) chart {
	files, fill := h.Files{}, strings.NewReplacer(placeholder, e.Namespace, "VERSION", version)
	for _, part := range parts {
		for name, text := range part {
			files[name] = fill.Replace(text)
		}
	}
	return chart{h.ChartName, version, e.Publish(version, files)}
}

// observe gathers the facts after an operation that ended with outcome.
func observe(e *h.Env, trace *trace, outcome error) facts {
	f := facts{"outcome": "succeeded"}
	if outcome != nil {
		f["outcome"] = "failed"
		e.T.Log(outcome)
	}
	for _, live := range settled(e, fixtureObjects) {
		f.addObject(e, live)
	}
	f.addRecords(e, e.Release(releaseName).Records())
	f.addOrder(trace)
	return f
}

// fixtureObjects returns a side's objects of every kind that the fixtures use.
func fixtureObjects(e *h.Env) []object {
	resource := func(name string) schema.GroupVersionResource {
		parts := append(strings.SplitN(name, ".", 3), "", "")
		return schema.GroupVersionResource{Resource: parts[0], Version: cmp.Or(parts[1], "v1"), Group: parts[2]}
	}
	var objects []object
	for _, name := range []string{
		"configmaps", "secrets", "serviceaccounts", "services", "persistentvolumeclaims", "pods", "jobs.v1.batch",
		"deployments.v1.apps", "horizontalpodautoscalers.v2.autoscaling", "leases.v1.coordination.k8s.io",
		"widgets.v1." + e.Namespace + ".test",
	} {
		objects = append(objects, list(e, resource(name), e.Namespace)...)
	}
	for _, name := range []string{
		"customresourcedefinitions.v1.apiextensions.k8s.io", "priorityclasses.v1.scheduling.k8s.io",
		"validatingwebhookconfigurations.v1.admissionregistration.k8s.io",
	} {
		objects = append(objects, slices.DeleteFunc(list(e, resource(name), ""), func(o object) bool {
			return !strings.HasSuffix(o.GetName(), "."+e.Namespace+".test")
		})...)
	}
	return objects
}
