package releaseset

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/native"
)

func TestChoosePin(t *testing.T) {
	second := pin{"s", 2, "b"}
	for _, c := range []struct {
		name         string
		newest, want pin
		last         answer
		askAgain     bool
	}{
		{name: "nothing is known"},
		{name: "the first answer", last: answer{"a", 0}, want: pin{"s", 1, "a"}},
		{name: "a restart", newest: second, want: second},
		{name: "no news", newest: second, last: answer{"b", 1}, want: second},
		{name: "a new commit, or a force-push back", newest: second, last: answer{"a", 2}, want: pin{"s", 3, "a"}},
		{name: "another replica has moved on", newest: second, last: answer{"a", 1}, want: second, askAgain: true},
		{name: "the newest pin's Release is gone", newest: pin{"s", 1, "a"}, last: answer{"b", 2}, want: pin{"s", 3, "b"}},
	} {
		if got, askAgain := choosePin("s", c.newest, c.last); got != c.want || askAgain != c.askAgain {
			t.Errorf("%s: got %v, %v; want %v, %v", c.name, got, askAgain, c.want, c.askAgain)
		}
	}
}

func TestNewestPins(t *testing.T) {
	releases := map[string]*v1alpha1.Release{}
	for _, text := range []string{"s 9 z", pin{"s", 10, "a"}.String(), "t 1 c", "s eleven b", ""} {
		releases[text] = &v1alpha1.Release{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{pinAnnotation: text}}}
	}
	if got := newestPins(releases); len(got) != 2 || got["s"] != (pin{"s", 10, "a"}) || got["t"] != (pin{"t", 1, "c"}) {
		t.Errorf("got %v", got)
	}
}

func TestAPinnedChartStandsStill(t *testing.T) {
	for resolved, chart := range map[string]v1alpha1.Chart{
		"0123456789012345678901234567890123456789": {
			Git: &v1alpha1.GitSource{URL: "https://example.com/repo", Ref: v1alpha1.GitRef{Branch: "main"}},
		},
		"1.2.3":       {Repo: "https://example.com", Name: "web", Version: "1.x"},
		"1.2.3+build": {URL: "oci://example.com/web"},
	} {
		floated := native.SourceRef(chart).Floating()
		pinChart(&chart, resolved)
		if ref := native.SourceRef(chart); !floated || ref.Floating() {
			t.Errorf("%s: floated before: %v, after: %v", ref, floated, ref.Floating())
		}
	}
}
