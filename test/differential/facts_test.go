package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// facts describe a release after a step, as values by path:
//
//	outcome                      succeeded or failed
//	history                      1 superseded, 2 deployed
//	starts                       the Jobs and Pods that the step started, in order
//	order                        what it did to hooks and when it wrote the manifest
//	revision N/...               a record
//	live KIND NAME/...           an object
type facts map[string]string

// absent stands for a fact that only the other side has.
const absent = "<absent>"

// add files each leaf of decoded JSON under its path.
func (f facts) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			f.add(path+"/"+name, field)
		}
	case []any:
		for i, item := range value {
			f.add(path+"/"+strconv.Itoa(i), item)
		}
	case nil:
		f[path] = "null"
	default:
		f[path] = fmt.Sprint(value)
	}
}

func (f facts) get(path string) string {
	if value, known := f[path]; known {
		return value
	}
	return absent
}

// want fails the test unless each of the patterns matches the fact at its path.
func (f facts) want(t *testing.T, step string, patterns facts) {
	t.Helper()
	for path, pattern := range patterns {
		if !matches(pattern, f.get(path)) {
			t.Errorf("%s: Pawl's %s is %q, want %q", step, path, f.get(path), pattern)
		}
	}
}

// delta is one fact on which Helm and Pawl disagree.
type delta struct{ path, helm, pawl string }

func compare(helm, pawl facts) []delta {
	var deltas []delta
	for path, value := range helm {
		if pawl.get(path) != value {
			deltas = append(deltas, delta{path, value, pawl.get(path)})
		}
	}
	for path, value := range pawl {
		if helm.get(path) == absent {
			deltas = append(deltas, delta{path, absent, value})
		}
	}
	slices.SortFunc(deltas, func(a, b delta) int { return strings.Compare(a.path, b.path) })
	return deltas
}

// String shows long values from just before the place where they part.
func (d delta) String() string {
	common := 0
	for common < min(len(d.helm), len(d.pawl)) && d.helm[common] == d.pawl[common] {
		common++
	}
	from := max(0, common-120)
	return fmt.Sprintf("%s\n\thelm: %.400q\n\tpawl: %.400q", d.path, d.helm[from:], d.pawl[from:])
}

// rule describes deltas. In its patterns, * stands for any text.
type rule struct {
	path, helm, pawl string
	// only is set if the other major version of Helm does not differ in this way.
	only *helmCLI
	// when, if set, must also hold.
	when func(delta) bool
}

func (r rule) appliesTo(cli *helmCLI) bool { return r.only == nil || r.only == cli }

func (r rule) covers(d delta) bool {
	return matches(r.path, d.path) && matches(r.helm, d.helm) && matches(r.pawl, d.pawl) && (r.when == nil || r.when(d))
}

func matches(pattern, text string) bool {
	// Compiling is slow, and a large chart has thousands of deltas.
	for part := range strings.SplitSeq(pattern, "*") {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`).MatchString(text)
}

// unexplained returns the deltas that no rule covers.
func unexplained(cli *helmCLI, deltas []delta, rules []rule) []delta {
	return slices.DeleteFunc(slices.Clone(deltas), func(d delta) bool {
		return slices.ContainsFunc(rules, func(r rule) bool { return r.appliesTo(cli) && r.covers(d) })
	})
}

// wantAgreement fails the test unless the deltas are those expected of this step, or are tolerated everywhere.
func wantAgreement(t *testing.T, step string, cli *helmCLI, deltas []delta, expected []rule) {
	t.Helper()
	const shown = 25
	left := unexplained(cli, deltas, slices.Concat(expected, toleratedEverywhere()))
	for _, d := range left[:min(len(left), shown)] {
		t.Errorf("%s: %s and Pawl disagree on %s", step, cli.name, d)
	}
	if len(left) > shown {
		t.Errorf("%s: %s and Pawl disagree on %d more facts", step, cli.name, len(left)-shown)
	}
	for _, r := range expected {
		if r.appliesTo(cli) && !slices.ContainsFunc(deltas, r.covers) {
			t.Errorf("%s: %s and Pawl should differ on %s", step, cli.name, delta{r.path, r.helm, r.pawl})
		}
	}
}
