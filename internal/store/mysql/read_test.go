package mysql

import "testing"

func TestOnlyLongRunsOfRevisionsBecomeRanges(t *testing.T) {
	for want, revisions := range map[string][]int64{
		"c.revision IN (0)":                                     nil,
		"c.revision IN (0,1,2,3,4,5,6,7,9)":                     {1, 2, 3, 3, 4, 5, 6, 7, 9},
		"c.revision BETWEEN 3 AND 10 OR c.revision IN (0,1,12)": {12, 1, 3, 4, 5, 5, 6, 7, 8, 9, 10},
	} {
		if got := amongRevisions(revisions); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
