package prepare

import (
	"context"
	"fmt"
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
	"pawl.dev/pawl/internal/remedy"
)

// Sketch is a revision that has been rendered, checked and placed with no cluster. It does not change.
type Sketch struct {
	*release.Revision
	Chart records.Chart
	// CRDs are those of crds/.
	CRDs     []*manifest.Object
	Warnings []string
}

// Sketch needs no Cluster in its View. The request must have its capabilities and its lookup.
func (r *Renderer) Sketch(ctx context.Context, chart *resolve.Chart, request render.Request) (*Sketch, error) {
	parsed := manifest.Parsed{}
	rendered, trace, err := r.renderAndTrace(ctx, chart, request, parsed)
	if err != nil {
		return nil, err
	}
	record := (&Drafter{Renderer: *r}).newRecord(rendered, trace, request.Values)
	record.Name, record.Namespace, record.Revision = r.Intent.Release.Name, r.Intent.Release.Namespace, request.Revision
	verb := records.Upgrade
	if request.IsInstall {
		verb = records.Install
	}
	draft := &Draft{Operation: &records.Operation{Verb: verb, Options: r.Intent.PolicyFor(verb).Options}}
	if draft.Revision, err = r.Decode(parsed, record); err != nil {
		return nil, err
	}
	c := &checker{r.View, draft}
	if err := c.checkContent(request.Values); err != nil {
		return nil, err
	}
	if err := c.checkHooks(); err != nil {
		return nil, err
	}
	sketch := &Sketch{Revision: draft.Revision, Chart: chart.Chart, Warnings: rendered.Warnings}
	if sketch.CRDs, err = r.parseCRDs(ctx, chart, rendered.CRDs); err != nil {
		return nil, err
	}
	manifest.GuessPlaces(slices.Concat(sketch.CRDs, sketch.Everything()), record.Namespace)
	sketch.Objects, sketch.CRDs = manifest.LastOfEach(sketch.Objects, ""), manifest.LastOfEach(sketch.CRDs, "")
	return sketch, nil
}

// ShowSketches fills in the operation that leads from one sketch to another. before is nil for
// an install, and after for an uninstall. The redactor must know the secrets of both.
func (p *Previewer) ShowSketches(verb records.Verb, before, after *Sketch) {
	var was, will, staying []*manifest.Object
	g, hooked, policy := gate.ForUninstall(p.View), before, p.Intent.PolicyFor(verb)
	if before == nil {
		before = &Sketch{Revision: &release.Revision{}}
	}
	if after != nil {
		staying = slices.Concat(after.Objects, after.CRDs, manifest.OnlyCRDs(after.HookObjects()))
		g, hooked = gate.ForUpgrade(p.View, staying), after
		will = slices.Concat(crdsToWrite(before.CRDs, after.CRDs, policy), after.Objects)
		p.Shown.Chart, p.Shown.Warnings = after.Chart, append(p.Shown.Warnings, after.Warnings...)
	}
	p.Shown.CurrentChart = before.Chart
	p.Shown.Hooks = p.hooksDue(hooked.Revision, &records.Operation{Verb: verb, Options: policy.Options})

	earlier := map[manifest.Key]*manifest.Object{}
	for _, object := range slices.Concat(before.CRDs, before.Objects) {
		earlier[manifest.KeyOf(object)] = object
	}
	for _, object := range will {
		if old := earlier[manifest.KeyOf(object)]; old != nil {
			was = append(was, old)
			p.showScaling(old, object)
		}
	}
	// A reviewer must see what a hook would now run.
	for _, hook := range before.HookObjects() {
		earlier[manifest.KeyOf(hook)] = hook
	}
	for _, hook := range hooked.HookObjects() {
		key := manifest.KeyOf(hook)
		if earlier[key] != nil && slices.ContainsFunc(p.Shown.Hooks, func(due PlannedHook) bool { return due.Key == key }) {
			was, will = append(was, earlier[key]), append(will, hook)
		}
	}
	dropped := slices.DeleteFunc(slices.Clone(before.Objects), func(object *manifest.Object) bool {
		return g.Stays(manifest.KeyOf(object))
	})
	predicted := g.Predict(dropped, staying)
	p.showData(predicted.Lose, true)
	p.showData(predicted.Keep, false)
	p.Shown.Unknown = append(p.Shown.Unknown, predicted.Unknown...)
	p.Shown.Changes = objectdiff.Compare(append(was, predicted.Delete...), will, &p.Secrets)
}

func crdsToWrite(before, after []*manifest.Object, policy release.Policy) []*manifest.Object {
	existing, updates := manifest.KeysOf(before), updatesCRDs(policy, policy.Options)
	return slices.DeleteFunc(slices.Clone(after), func(crd *manifest.Object) bool {
		return policy.CRDs == v1alpha1.CRDsSkip || (existing[manifest.KeyOf(crd)] && !updates)
	})
}

func (p *Previewer) showScaling(before, after *manifest.Object) {
	switch lost := gate.PredictScaling(before, after); {
	case p.Intent.DeleteData:
		p.showData(lost, true)
	case len(lost) > 0:
		p.Shown.Refusals = append(p.Shown.Refusals, fmt.Sprintf(losesClaims, manifest.KeyOf(after), keepPods+remedy.DeleteData))
	}
}

func (p *Previewer) showData(held []gate.Kept, deleted bool) {
	for _, one := range held {
		p.Shown.Data = append(p.Shown.Data, p.plannedData(one, deleted))
	}
}
