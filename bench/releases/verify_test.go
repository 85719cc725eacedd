package main

import (
	"strings"
	"testing"
)

func TestOnlyTheExactHistoryPasses(t *testing.T) {
	upgraded := newJob(nil, "app", 1, 1).upgraded()
	for name, c := range map[string]struct {
		job     job
		found   facts
		problem string
	}{
		"exact": {upgraded, facts{"revision 1": "superseded", "revision 2": "deployed"}, ""},
		"one too many": {
			upgraded, facts{"revision 1": "superseded", "revision 2": "superseded", "revision 3": "deployed"}, "revision 3",
		},
		"never superseded": {upgraded, facts{"revision 1": "deployed", "revision 2": "deployed"}, "superseded"},
		"missing":          {upgraded, nil, "app-0000"},
		"gone":             {upgraded.uninstalled(), nil, ""},
		"left behind":      {upgraded.uninstalled(), facts{"Service": ""}, "Service"},
	} {
		err := findings{"app-0000": c.found}.compare(c.job, wantedRecords(c.job))
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got %v, want a problem with %q", name, err, c.problem)
		}
	}
}
