package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/document"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// sketchKey holds all that a render depends on, so that the sides, and the clusters of a set, share it.
type sketchKey struct {
	chart, values records.Digest
	release       manifest.Release
	settings      string
	install       bool
}

// sketched is a release's chart, rendered.
type sketched struct {
	// Sketch is nil if there is an error, which has been redacted.
	*prepare.Sketch
	err     error
	content records.Digest
	// lookups describe what the chart has asked of the cluster.
	lookups []string
	// doubts finds what else in it rests on the cluster, or on chance. That takes more renders.
	doubts func() []string
}

// sketchAll renders what has changed, and what may hold other declarations.
func (p *planner) sketchAll(ctx context.Context, pairs []*pair) error {
	var due []func()
	for _, one := range pairs {
		both := slices.DeleteFunc([]*declared{one.before, one.after}, func(d *declared) bool { return d == nil })
		wanted := one.why != "" || one.before != nil && p.survivor(one.before.entry) == nil ||
			slices.ContainsFunc(both, func(d *declared) bool { return d.mayHold || p.wanted[d.entry.location] })
		for _, d := range both {
			if wanted && d.err == nil && d.blind == "" {
				p.wanted[d.entry.location] = true
				due = append(due, func() { d.sketch = p.sketchOf(ctx, d, one.before == nil) })
			}
		}
	}
	return release.InParallel(len(due), func(i int) error {
		due[i]()
		return ctx.Err()
	})
}

func (p *planner) sketchOf(ctx context.Context, d *declared, install bool) *sketched {
	settings := fmt.Sprint(d.intent.Policy, d.intent.PolicyByVerb, d.intent.HasSecretValues(), d.secrets, d.locked)
	return p.sketches.get(sketchKey{d.chart, d.valuesDigest(), d.intent.Release, settings, install}, func() *sketched {
		chart, err := p.fetch(ctx, d)
		if err != nil {
			return &sketched{err: d.printable(d.view(), err)}
		}
		r := &rendering{planner: p, declared: d, chart: chart}
		return r.sketch(ctx, install)
	})
}

// view has a redactor of its own.
func (d *declared) view() *release.View {
	notices := &release.Notices{Log: slog.New(slog.DiscardHandler), Vocabulary: d.intent.Vocabulary}
	d.redactor.CloneInto(&notices.Secrets)
	return &release.View{Intent: d.intent, Reader: &records.Reader{}, Notices: notices, Now: time.Now, ForCommand: true}
}

func (d *declared) printable(v *release.View, err error) error {
	if _, placed := errors.AsType[*document.Error](err); placed || err == nil {
		return err
	}
	return reworded(err, v.Printable)
}

// rendering is the work on one sketch.
type rendering struct {
	*planner
	declared *declared
	chart    *resolve.Chart
	lookups  []string
}

func (r *rendering) sketch(ctx context.Context, install bool) *sketched {
	// Two sides are compared with the clock stopped and nothing random.
	request := render.Request{
		Revision: 2, IsInstall: install, Values: r.declared.inputs.Values, Capabilities: r.capabilities,
		Lookup: r.lookup, Repeatable: r.revision != "",
	}
	if install {
		request.Revision = 1
	}
	sketch, err := r.render(ctx, request)
	if fault.IsPermanent(err) && !install && len(r.lookups) > 0 { // On an upgrade, many a chart insists on finding its password.
		request.IsInstall = true
		sketch, err = r.render(ctx, request)
	}
	asked := sync.OnceValue(func() []string { return r.apisAskedFor(r.chart.Archive) })
	withAPIs := request
	if fault.IsPermanent(err) && len(asked()) > 0 {
		withAPIs.Capabilities.APIVersions = slices.Concat(r.capabilities.APIVersions, asked())
		if other, otherErr := r.render(ctx, withAPIs); otherErr == nil {
			doubt := fmt.Sprintf(apisInDoubt, strings.Join(asked(), ", "), "served")
			return &sketched{other, nil, r.chart.Content, r.lookups, func() []string { return []string{doubt} }}
		}
	}
	return &sketched{sketch, err, r.chart.Content, r.lookups, sync.OnceValue(func() (doubts []string) {
		steady := sketch
		if !request.Repeatable {
			request.Repeatable, withAPIs.Repeatable = true, true
			steady, _ = r.render(ctx, request)
		}
		if len(asked()) > 0 && steady != nil {
			withAPIs.Capabilities.APIVersions = slices.Concat(r.capabilities.APIVersions, asked())
			if len(r.differing(ctx, steady, withAPIs)) > 0 {
				doubts = append(doubts, fmt.Sprintf(apisInDoubt, strings.Join(asked(), ", "), "absent"))
			}
		}
		if request.Repeatable, request.Revision = false, request.Revision+1; steady == sketch {
			if names := r.differing(ctx, steady, request); len(names) > 0 {
				doubts = append(doubts, "the parts of "+release.Listed(names, ", ")+
					" that are random, or follow the clock or the revision")
			}
		}
		return doubts
	})}
}

const apisInDoubt = "whether the cluster has %s; they are taken to be %s, unless --api-versions names them"

func (r *rendering) render(ctx context.Context, request render.Request) (*prepare.Sketch, error) {
	renderer := prepare.Renderer{View: r.declared.view(), Pool: r.sources.Renderer}
	sketch, err := renderer.Sketch(ctx, r.chart, request)
	return sketch, r.declared.printable(renderer.View, err)
}

// differing names the objects of a manifest that another request renders otherwise, or adds.
func (r *rendering) differing(ctx context.Context, sketch *prepare.Sketch, request render.Request) (names []string) {
	request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) {
		return map[string]any{}, nil
	}
	other, err := r.render(ctx, request)
	if err != nil {
		return nil
	}
	objects := map[manifest.Key]*manifest.Object{}
	for _, object := range sketch.Objects {
		objects[manifest.KeyOf(object)] = object
	}
	for _, object := range other.Objects {
		if key := manifest.KeyOf(object); !manifest.Equal(object, objects[key]) {
			names = append(names, key.String())
		}
	}
	return names
}

// lookup finds nothing. A question that follows from a secret is redacted with the rest of the plan.
func (r *rendering) lookup(_ context.Context, _, kind, namespace, name string) (map[string]any, error) {
	question := manifest.Key{Kind: kind, Namespace: namespace, Name: cmp.Or(name, "*")}.String()
	if !slices.Contains(r.lookups, question) {
		r.lookups = append(r.lookups, question)
	}
	return map[string]any{}, nil
}

// rendered returns nil if the release has not been rendered, or could not be.
func (d *declared) rendered() *prepare.Sketch {
	if d == nil || d.sketch == nil {
		return nil
	}
	return d.sketch.Sketch
}

// trouble says why a release that was due has no sketch: an error if the files are at fault, and else what only the cluster has.
// proven is set if the same was rendered before the change with as little.
func (d *declared) trouble(proven bool) (blind string, _ error) {
	if d.err != nil || d.blind != "" || d.sketch == nil || d.sketch.err == nil {
		return d.blind, d.printable(d.view(), d.err)
	}
	err := d.sketch.err
	switch reason := fault.ReasonOf(err); {
	case d.locked != "" && slices.Contains(lockedOut, reason):
		return d.locked, nil
	case proven, strings.Contains(err.Error(), "parse error"):
	case d.incomplete && reason == render.ReasonValuesInvalid,
		(d.incomplete || len(d.sketch.lookups) > 0) && reason == render.ReasonTemplateFailed:
		return "without the cluster, " + err.Error(), nil
	}
	return "", err
}

// lockedOut are the reasons that a lack of credentials can give.
var lockedOut = []fault.Reason{
	source.ReasonAuthenticationFailed, source.ReasonChartNotFound, source.ReasonHostKeyRejected,
	source.ReasonInvalidCredentials, source.ReasonSourceUnavailable,
}

// doubts lists all that a release's sketch has had to do without.
func (d *declared) doubts() []string {
	all := d.origin
	if d.sketch != nil && len(d.sketch.lookups) > 0 {
		all = all.with("what the chart's lookup finds of " + release.Listed(d.sketch.lookups, ", ") +
			"; it is rendered as if that were nothing")
	}
	if sketch := d.rendered(); sketch != nil {
		if ref, _ := d.inputs.Ref(); d.files == nil && ref.Floating() {
			all = all.with(fmt.Sprintf("which version the cluster has and gets, since none is pinned; today that is %s",
				cmp.Or(sketch.Chart.Commit, sketch.Chart.Version)))
		}
		all = all.with(d.sketch.doubts()...)
	}
	return all.unknown
}

// heldByRelease returns those of a release's objects that matter.
func (s *side) heldByRelease(e *entry) (held []*entry) {
	d := e.release
	sketch := d.rendered()
	if sketch == nil {
		return nil
	}
	from := origin{secrets: sketch.Record.Secrets, incomplete: d.incomplete, anywhere: d.anywhere}.with(d.unknown...)
	if d.intent.Suspend {
		from.held = e.String() + " is suspended"
	}
	for _, object := range sketch.Objects {
		if !s.matters(object.GroupVersionKind()) {
			continue
		}
		child := s.newEntry(object, d.target(), d.intent.Release.Namespace, e)
		if child.origin, held = from, append(held, child); d.files != nil {
			folder, _ := source.CleanPath(path.Join(d.intent.Chart.Git.Root, d.intent.Chart.Git.Path)) // It has been built.
			child.places = d.files.placesIn(folder, child.Key)
		}
	}
	return held
}
