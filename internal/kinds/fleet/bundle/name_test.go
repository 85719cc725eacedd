package bundle

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

func TestNormalise(t *testing.T) {
	for text, want := range map[string]string{
		"shop/web":    "shop-web",
		"a--b/":       "a-b",
		"apps/Web_UI": "apps-web-ui-c3ee4300",
		"platform/clusters/production/europe-west/monitoring/prometheus": "platform-clusters-production-europe-west-monito-5ded0",
		"v1.2":                  "v1-2-cb0c2ee7",
		"---":                   "9efc314b65237d5d646e1b81",
		strings.Repeat("a", 53): strings.Repeat("a", 53),
		strings.Repeat("a", 46) + "/" + strings.Repeat("b", 9): strings.Repeat("a", 46) + "-a5775",
	} {
		equal(t, Normalise(text), want)
	}
}

func TestNormaliseGivesAReleaseNameThatItThenKeeps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := Normalise(rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-cA./_-]{0,90}`)).Draw(t, "text"))
		if len(name) > maxReleaseName || validation.IsDNS1123Label(name) != nil || Normalise(name) != name {
			t.Fatalf("got %q, and then %q", name, Normalise(name))
		}
	})
}

func TestNormaliseKeepsApartWhatDiffersInCaseOrPunctuation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfNDistinct(rapid.StringMatching(`[aA._]{1,12}`), 2, 2, rapid.ID).Draw(t, "texts")
		if Normalise(texts[0]) == Normalise(texts[1]) {
			t.Fatalf("both give %s", Normalise(texts[0]))
		}
	})
}
