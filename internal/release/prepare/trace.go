package prepare

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/release/resolve"
)

// renderAndTrace renders a revision, and finds what in it depends on a secret by rendering it again with stand-ins.
// That sends no request, and a release with no secret input is rendered once. It adds the documents that it parses to parsed.
func (r *Renderer) renderAndTrace(
	ctx context.Context, chart *resolve.Chart, request render.Request, parsed manifest.Parsed,
) (*render.Result, *redact.Trace, error) {
	answers := lookupAnswers{}
	if request.Lookup == nil {
		request.Lookup = r.lookup
	}
	request.Lookup = answers.remembering(request.Lookup)
	rendered, err := r.Render(ctx, chart, request)
	standIns, flipped := r.variantsOf(request, answers)
	if standIns == nil && flipped == nil {
		return rendered, &redact.Trace{}, err
	}
	outputOf := outputReader(parsed)
	output, err := outputOf(rendered, err)
	if err != nil {
		return nil, nil, r.traceFailure(ctx, chart, standIns, err)
	}
	trace := &redact.Trace{}
	if standIns != nil {
		other, err := outputOf(r.Render(ctx, chart, *standIns))
		if err != nil {
			return rendered, &redact.Trace{Failed: true}, release.Ignore(err, fault.IsPermanent)
		}
		trace.Follow(output, other)
	}
	if flipped != nil {
		other, err := outputOf(r.Render(ctx, chart, *flipped))
		if err != nil {
			trace.FollowUnknownSwitches(output)
			return rendered, trace, release.Ignore(err, fault.IsPermanent)
		}
		trace.FollowSwitches(output, other)
	}
	return rendered, trace, nil
}

// variantsOf returns a request with stand-ins for its secret texts and numbers, and with its secret booleans
// flipped. Each is nil if it would change nothing. Booleans go apart, since they turn whole objects on and off.
func (r *Renderer) variantsOf(request render.Request, answers lookupAnswers) (standIns, flipped *render.Request) {
	request.SkipSchemaValidation, request.OutputOnly = true, true
	otherAnswers, secretAnswers := answers.withStandIns()
	if others, secretValues := r.Secrets.WithStandIns(request.Values); secretValues || secretAnswers {
		standIns = new(request)
		standIns.Values, standIns.Lookup = others, otherAnswers.replay
	}
	if others, secretSwitches := r.Secrets.WithSwitchesFlipped(request.Values); secretSwitches {
		flipped = new(request)
		flipped.Values, flipped.Lookup = others, answers.replay
	}
	return standIns, flipped
}

// outputReader returns a function that decodes the result of a render, or passes its error on.
func outputReader(parsed manifest.Parsed) func(*render.Result, error) (redact.Output, error) {
	return func(rendered *render.Result, err error) (redact.Output, error) {
		if err != nil {
			return redact.Output{}, err
		}
		revision, err := release.RevisionOf(parsed, &records.Record{Manifest: rendered.Manifest, Hooks: rendered.Hooks})
		if err != nil {
			return redact.Output{}, err
		}
		return redact.Output{Objects: revision.Everything(), Notes: rendered.Notes}, nil
	}
}

var (
	// quotingFailures are those whose message can hold what a template has made.
	quotingFailures = []fault.Reason{
		render.ReasonTemplateFailed, render.ReasonPatchFailed, render.ReasonKustomizeFailed,
		render.ReasonYAMLInvalid, manifest.ReasonInvalid,
	}
	templatePosition = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(:\d+)*`)
)

// traceFailure hides the words of a failure that stand-ins change, and all of them if the chart then fails elsewhere or not at all.
func (r *Renderer) traceFailure(ctx context.Context, chart *resolve.Chart, standIns *render.Request, failure error) error {
	reason := fault.ReasonOf(failure)
	if standIns == nil || !slices.Contains(quotingFailures, reason) {
		return failure
	}
	_, other := outputReader(nil)(r.Render(ctx, chart, *standIns))
	if other != nil && !fault.IsPermanent(other) {
		return other
	}
	where := templatePosition.FindString(failure.Error())
	if fault.ReasonOf(other) == reason && templatePosition.FindString(other.Error()) == where {
		return fault.Permanent(reason, "%s", redact.Differing(failure.Error(), other.Error()))
	}
	return fault.Permanent(reason, "%s fails with a message that may quote a Secret; read it with helm template and the same values",
		cmp.Or(where, "the chart"))
}
