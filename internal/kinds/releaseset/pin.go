package releaseset

import (
	"cmp"
	"fmt"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release/records"
)

// pin is what a floating source stands for.
// Releases carry their pins, so the set's newest survives a restart and is known to every replica.
type pin struct {
	source records.Digest
	// number orders the pins of a source without a clock.
	number   int
	resolved string
}

func (p pin) String() string { return fmt.Sprintf("%s %d %s", p.source, p.number, p.resolved) }

// newestPins returns the newest pin of each source.
func newestPins(releases map[string]*v1alpha1.Release) map[records.Digest]pin {
	newest := map[records.Digest]pin{}
	for _, release := range releases {
		var p pin
		if _, err := fmt.Sscan(release.Annotations[pinAnnotation], &p.source, &p.number, &p.resolved); err != nil {
			continue
		}
		if known := newest[p.source]; cmp.Or(cmp.Compare(p.number, known.number), cmp.Compare(p.resolved, known.resolved)) > 0 {
			newest[p.source] = p
		}
	}
	return newest
}

// answer is what a source said.
type answer struct {
	resolved string
	// after is the number of the newest pin that was known before the source was asked.
	after int
}

// choosePin returns the pin to roll out. An answer replaces only a pin that is known to be older, so a replica
// that was frozen cannot lead back. It reports whether the source must be asked again to tell.
func choosePin(source records.Digest, newest pin, last answer) (chosen pin, askAgain bool) {
	switch {
	case last.resolved == "" || last.resolved == newest.resolved:
		return newest, false
	case last.after < newest.number:
		return newest, true
	}
	return pin{source, last.after + 1, last.resolved}, false
}

// pinChart makes a floating chart stand still.
func pinChart(chart *v1alpha1.Chart, resolved string) {
	switch {
	case chart.Git != nil:
		chart.Git.Ref.Commit = resolved
	case strings.HasPrefix(resolved, "sha256:"):
		chart.Digest = resolved
	case chart.URL != "":
		chart.URL = strings.TrimRight(chart.URL, "/ ") + ":" + resolved
	default:
		chart.Version = resolved
	}
}
