package report

import (
	"errors"
	"testing"

	"pawl.dev/pawl/internal/release/records"
)

func TestLogsAreWithheldUnlessTheRecordListsItsSecrets(t *testing.T) {
	for name, test := range map[string]struct {
		verb     records.Verb
		secrets  []string
		withheld bool
	}{
		"Pawl's upgrade":         {records.Upgrade, nil, false},
		"adopted":                {records.Adopt, nil, true},
		"a rollback to Helm's":   {records.Rollback, nil, true},
		"an uninstall of Helm's": {records.Uninstall, nil, true},
		"an uninstall of Pawl's": {records.Uninstall, []string{"hunter2"}, false},
	} {
		r := &Release{
			History:    records.History{{Revision: 1, Status: records.Deployed, Operation: &records.Operation{Verb: test.verb}}},
			records:    map[int]*record{1: {Record: &records.Record{Secrets: test.secrets}}},
			undeclared: errors.New("the Secret is gone"),
		}
		if err := r.unknownValues(); (err != nil) != test.withheld {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
