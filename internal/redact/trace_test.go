package redact

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/kube/manifest"
)

func outputWith(t *testing.T, spec string) Output {
	t.Helper()
	objects, err := manifest.Parse("{apiVersion: v1, kind: Thing, metadata: {name: a}, spec: "+spec+"}", "test")
	if err != nil {
		t.Fatal(err)
	}
	return Output{Objects: objects}
}

// shown returns the spec of a live object, as it is shown by one who has only the stored form of a trace.
func shown(t *testing.T, trace Trace, rendered, live string) string {
	t.Helper()
	revision := Revision{Output: outputWith(t, rendered), Sources: func() []string { return []string{"a known-word"} }}
	stored, _ := json.Marshal(trace)
	if err := json.Unmarshal(stored, &revision.Trace); err != nil {
		t.Fatal(err)
	}
	var redactor Redactor
	redactor.AddRevision(revision)
	text, _ := json.Marshal(redactor.Object(outputWith(t, live).Objects[0], func(string) string { return "X" })["spec"])
	return string(text)
}

func asJSON(text string) string {
	converted, _ := yaml.YAMLToJSON([]byte(text))
	return string(converted)
}

func TestATraceHidesWhatDiffersAndNothingElse(t *testing.T) {
	for name, c := range map[string]struct{ rendered, other, live, want string }{
		"equal by chance": {"{a: 1, b: 1}", "{a: 2, b: 1}", "", "{a: X, b: 1}"},
		"named items": {
			"[{name: a, v: 1}, {name: b, v: 1}]", "[{name: a, v: 2}, {name: b, v: 1}]", "", "[{name: a, v: X}, {name: b, v: 1}]",
		},
		"words that recur": {"a b c", "b c d", "", "X"},
		"more lines":       {`"a\nb\nc"`, `"a\nx\ny\nc"`, "", `"a\nX\nc"`},
		"a key":            {"{ab: c}", "{de: c}", "", "{X: c}"},
		"several keys":     {"{ab: 1, cd: 2}", "{ef: 2, gh: 3}", "", "{X: X}"},
		"no counterpart":   {"{a: {data: {known: b, other: c}}}", "{a: null}", "", "{a: {data: {known: X, X: X}}}"},
		"edited by hand":   {"{a: old, b: c}", "{a: byq, b: c}", "{a: new, b: d}", "{a: X, b: d}"},
		"an injected item": {
			"[{name: a, v: 1}]", "[{name: a, v: 2}]", "[{name: b, v: 3}, {name: a, v: 4}]", "[{name: b, v: 3}, {name: a, v: X}]",
		},
		"a derived default": {"{port: 80}", "{port: 91}", "{port: 80, targetPort: 80}", "{port: X, targetPort: X}"},
	} {
		var trace Trace
		trace.Follow(outputWith(t, c.rendered), outputWith(t, c.other))
		if c.live == "" {
			c.live = c.rendered
		}
		if got := shown(t, trace, c.rendered, c.live); got != asJSON(c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestASecretSwitchIsHiddenButNotWhatItTurnsOn(t *testing.T) {
	const rendered = "{debug: true, tls: {host: web}}"
	var flipped, refused Trace
	flipped.FollowSwitches(outputWith(t, rendered), outputWith(t, "{debug: false}"))
	refused.FollowUnknownSwitches(outputWith(t, rendered))
	for _, trace := range []Trace{flipped, refused} {
		if got := shown(t, trace, rendered, rendered); got != asJSON("{debug: X, tls: {host: web}}") {
			t.Error(got)
		}
	}
}

// Records hold these digests.
func TestAStoredTraceOpensAndOneThatDoesNotFitHidesMore(t *testing.T) {
	var trace Trace
	trace.Follow(outputWith(t, "{a: x=1, b: c}"), outputWith(t, "{a: x=2, b: c}"))
	if stored, _ := json.Marshal(trace); string(stored) != `{"objects":{"Thing/a":{"YbM9YsPh":[[2,3]]}}}` {
		t.Errorf("stored as %s", stored)
	}
	if got := shown(t, trace, "{a: x=3, b: c}", "{a: x=3, b: c}"); got != asJSON("{a: X, b: X}") {
		t.Error(got)
	}
}

func TestOnlyValuesFromASecretGetStandIns(t *testing.T) {
	var redactor Redactor
	redactor.AddValues(map[string]any{"pin": 3.0, "url": "db://app:pw@db:80", "overridden": "old", "on": true})
	replaced, _ := redactor.WithStandIns(map[string]any{
		"pin": 3.0, "replicas": 3.0, "url": "db://app:pw@db:80", "overridden": "new", "on": true,
	})
	got, _ := json.Marshal(replaced)
	if string(got) != asJSON("{pin: 4, replicas: 3, url: 'qo://ncc:cj@qo:911', overridden: new, 'on': true}") {
		t.Errorf("got %s", got)
	}
}

func TestNoWordOfASecretSurvivesItsStandIn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[a-zA-Z0-9é'"!$%:/@ -]{1,24}`).Draw(t, "secret")
		if left := strings.ReplaceAll(Differing(secret, standIn(secret)), Mark, ""); strings.ContainsFunc(left, inWord) {
			t.Fatalf("%q is left, with the stand-in %q", left, standIn(secret))
		}
	})
}
