package render

import (
	"context"

	"pawl.dev/pawl/internal/chart/values"
)

// ExpandValues runs a template within the limits of a render. Its error is a fault, unless ctx ended first.
func (p *Pool) ExpandValues(ctx context.Context, template ValuesTemplate) (values.Values, error) {
	request := Request{ValuesTemplate: &template}
	key, err := digestRequest(request)
	if err != nil {
		return nil, err
	}
	done, err := p.run(ctx, key, task{job: job{Request: &request}})
	if err != nil {
		return nil, err
	}
	return done.Values, nil
}
