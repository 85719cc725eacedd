package engine

import "testing"

func TestACommandIsOvertakenOnlyByALaterChange(t *testing.T) {
	running := &command{ran: historyOf(t, "deployed a; pending-upgrade b").Head().Stamp}
	for history, want := range map[string]bool{
		"deployed a":                                        false, // Its claim was withdrawn.
		"deployed a; pending-upgrade b":                     false,
		"deployed a; failed b":                              false,
		"superseded a; failed b; deployed a undoes=b":       false,
		"deployed a; failed b abandoned":                    true,
		"deployed a; failed b abandoned; pending-upgrade c": true,
		"deployed a; pending-upgrade b theirs":              true,
	} {
		if got := running.overtaken(historyOf(t, history), me, inputsWith("b")); got != want {
			t.Errorf("%s: overtaken is %v", history, got)
		}
	}
}
