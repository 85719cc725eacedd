package engine

import (
	"context"
	"slices"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release/records"
)

// reusesValues reports whether earlier values carry on. Given none, the controller
// before Pawl reused the last ones, so those stay until someone declares values.
func (p *pass) reusesValues() bool {
	if !p.intent.Inherited || len(p.inputs.values) > 0 || len(p.history.Live()) == 0 {
		return false
	}
	last := p.lastAsDeclared().Operation
	return last == nil || last.ReusesValues
}

// lastAsDeclared passes over the revisions that a person has made since Pawl's last one.
func (p *pass) lastAsDeclared() records.Entry {
	if !p.facts().takingOver() {
		for _, entry := range slices.Backward(p.history) {
			if entry.Stamped() {
				return entry
			}
		}
	}
	return p.history.Head()
}

func (p *pass) valuesToDeploy(ctx context.Context) (values.Values, error) {
	if !p.reusesValues() {
		return p.inputs.values, nil
	}
	last := p.lastAsDeclared()
	record, err := p.load(ctx, last)
	if err != nil {
		return nil, err
	}
	// Helm drops the operation from a record that it rewrites. The stamp still shows whether these values were declared.
	stored := record.Values()
	if digest, _ := p.digestOfValues(stored); last.Stamped() && last.Stamp.Inputs.Values == digest {
		return p.inputs.values, nil
	}
	return stored, nil
}
