package engine

import (
	"context"
	"regexp"
	"strings"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/render"
)

// renderAndTrace renders a revision, and finds what in it depends on a secret by rendering it again with stand-ins.
// That sends no request, and a release with no secret input is rendered once.
func (p *pass) renderAndTrace(ctx context.Context, chart *chart, request render.Request) (*render.Result, *redact.Trace, error) {
	answers := lookupAnswers{}
	if request.Lookup == nil {
		request.Lookup = p.lookup
	}
	request.Lookup = answers.recording(request.Lookup)
	rendered, err := p.render(ctx, chart, request)

	request.SkipSchemaValidation = true
	standIns, flipped := request, request
	standInAnswers, secretAnswers := answers.withStandIns()
	standIns.Lookup, flipped.Lookup = standInAnswers.replay, answers.replay
	var secretValues, secretSwitches bool
	standIns.Values, secretValues = p.secrets.WithStandIns(request.Values)
	flipped.Values, secretSwitches = p.secrets.WithSwitchesFlipped(request.Values)

	trace := &redact.Trace{}
	switch {
	case fault.ReasonOf(err) == render.ReasonTemplateFailed && (secretValues || secretAnswers):
		return nil, nil, p.traceFailure(ctx, chart, standIns, err)
	case err != nil || (!secretValues && !secretAnswers && !secretSwitches):
		return rendered, trace, err
	}
	output, err := outputOf(rendered)
	if err != nil {
		return nil, nil, err
	}
	if secretValues || secretAnswers {
		other, refused, err := p.renderOther(ctx, chart, standIns)
		if refused || err != nil {
			return rendered, &redact.Trace{Failed: true}, err
		}
		trace.Follow(output, other)
	}
	if !secretSwitches {
		return rendered, trace, nil
	}
	other, refused, err := p.renderOther(ctx, chart, flipped)
	if refused {
		trace.FollowUnknownSwitches(output)
	} else {
		trace.FollowSwitches(output, other)
	}
	return rendered, trace, err
}

// renderOther tells a chart that refuses other values from trouble that may pass, which is its only error.
func (p *pass) renderOther(ctx context.Context, chart *chart, request render.Request) (output redact.Output, refused bool, _ error) {
	rendered, err := p.render(ctx, chart, request)
	if err == nil {
		output, err = outputOf(rendered)
	}
	return output, fault.IsPermanent(err), ignore(err, fault.IsPermanent)
}

func outputOf(rendered *render.Result) (redact.Output, error) {
	objects, err := manifest.Parse(rendered.Manifest, "the manifest")
	for _, hook := range rendered.Hooks {
		if err == nil {
			var parts []*manifest.Object
			parts, err = manifest.Parse(hook.Manifest, hook.Path)
			objects = append(objects, parts...)
		}
	}
	return redact.Output{Objects: objects, Notes: rendered.Notes}, err
}

var templatePosition = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(:\d+)*`)

// traceFailure hides what a template's error has made of a secret.
func (p *pass) traceFailure(ctx context.Context, chart *chart, standIns render.Request, failure error) error {
	_, other := p.render(ctx, chart, standIns)
	if other != nil && !fault.IsPermanent(other) {
		return other
	}
	where := templatePosition.FindString(failure.Error())
	if other != nil && templatePosition.FindString(other.Error()) == where {
		return fault.Permanent(render.ReasonTemplateFailed, "%s", redact.Differing(failure.Error(), other.Error()))
	}
	return fault.Permanent(render.ReasonTemplateFailed,
		"%s fails because of a value from a Secret, which its message may quote; correct that value, or read the message with helm template",
		strings.TrimSpace("the template "+where))
}
