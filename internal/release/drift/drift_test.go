package drift

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func tree(t *testing.T, text string) (parsed map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestAPointerFindsWhatItsTextNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("~/01aü "))), 1, 4).Draw(t, "steps")
		var nested any = "found"
		for _, step := range slices.Backward(steps) {
			nested = map[string]any{step: nested}
		}
		text := Pointer(steps).String()
		if got := parsePointer(text).in(nested); got != "found" {
			t.Fatalf("%q leads to %v", text, got)
		}
	})
}

func TestGraft(t *testing.T) {
	for _, c := range []struct{ name, into, from, pointers, want string }{
		{"a value", `{a: 1, b: 1}`, `{a: 2, b: 2}`, "/a", `{a: 2, b: 1}`},
		{"a removal that took its map along", `{data: {a: 1, b: 1}}`, `{}`, "/data/a", `{data: {b: 1}}`},
		{"a field in a new map", `{}`, `{m: {a: 1, b: 1}}`, "/m/a", `{m: {a: 1}}`},
		{"nothing", `{a: 1}`, `{a: 2}`, "/b/c /a/b", `{a: 1}`},
		{"an item that has moved", `{l: [{name: app, image: a}]}`, `{l: [{name: proxy, image: p}, {name: app, image: b}]}`,
			"/l/0/image", `{l: [{name: app, image: b}]}`},
		{"a field of a lost item", `{l: [{name: app, image: a}]}`, `{l: [{name: proxy, image: p}]}`,
			"/l/0/image", `{l: [{name: app, image: a}]}`},
		{"two lost items", `{l: [{name: a}, {name: b}, {name: c}]}`, `{l: [{name: c}]}`, "/l/0 /l/1", `{l: [{name: c}]}`},
		{"an added item", `{l: [a]}`, `{l: [a, b]}`, "/l/1", `{l: [a, b]}`},
		{"no index", `{l: [a]}`, `{l: [b]}`, "/l/- /l/-1 /l/7", `{l: [a]}`},
	} {
		var pointers []Pointer
		for _, text := range strings.Fields(c.pointers) {
			pointers = append(pointers, parsePointer(text))
		}
		into := tree(t, c.into)
		graft(into, tree(t, c.from), pointers)
		got, _ := json.Marshal(into)
		if want, _ := json.Marshal(tree(t, c.want)); string(got) != string(want) {
			t.Errorf("%s: got %s, want %s", c.name, got, want)
		}
	}
}

func TestDifferences(t *testing.T) {
	for _, c := range []struct {
		wanted, live string
		partial      bool
		want         string
	}{
		{`{a: 1, b: null, l: []}`, `{a: 1, b: 2, c: 3}`, true, "[]"},
		{`{a: 1}`, `{a: 1, c: 3}`, false, "[/c was added]"},
		{`{a: false}`, `{}`, true, "[/a was removed]"},
		{`{emptyDir: {}}`, `{hostPath: {path: /}}`, true, "[/emptyDir was removed]"},
		{`{data: {a/b: 1}}`, `{}`, true, "[/data/a~1b was removed]"},
		{`{l: [a, b]}`, `{l: [a]}`, true, "[/l was changed]"},
		{`{resources: {limits: {cpu: 1000m}}}`, `{resources: {limits: {cpu: "1"}}}`, true, "[]"},
		{`{data: {cpu: 1000m}}`, `{data: {cpu: "1"}}`, true, "[/data/cpu was changed]"},
		{`{metadata: {generation: 2}, status: {a: 1}}`, `{metadata: {generation: 1}}`, false, "[]"},
	} {
		d := differ{partial: c.partial}
		if d.compare(nil, tree(t, c.wanted), tree(t, c.live)); fmt.Sprint(d.changes) != c.want {
			t.Errorf("%s beside %s: got %v, want %s", c.wanted, c.live, d.changes, c.want)
		}
	}
}

func TestFight(t *testing.T) {
	same, varied := func(int) uint64 { return 1 }, func(i int) uint64 { return uint64(i + 1) }
	for _, c := range []struct {
		name, by string
		edit     func(int) uint64
		every    time.Duration
		// atOnce counts the repairs, of 100, before the first pause.
		atOnce int
	}{
		{"a controller", "operator", same, 0, 6},
		{"a controller that counts", "operator", varied, 0, 60},
		{"a person", "kubectl-edit", same, 0, 60},
		{"a deleter", "", same, 0, 60},
		{"an occasional edit", "operator", same, 2 * time.Minute, 100},
	} {
		var fight Fight
		var pauses []time.Duration
		now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
		for i := range 100 {
			now = now.Add(c.every)
			if pause := fight.Pause(now); pause > 0 {
				if pauses, now = append(pauses, pause), now.Add(pause); fight.Pause(now) != 0 {
					t.Errorf("%s: a pause of %s did not end", c.name, pause)
				}
			}
			fight.Repaired(now, c.edit(i), c.by)
		}
		if 100-len(pauses) != c.atOnce || (len(pauses) > 0 && fmt.Sprint(pauses[:3], pauses[len(pauses)-1]) != "[1s 2s 4s] 5m0s") {
			t.Errorf("%s: %d repairs at once, want %d; pauses: %v", c.name, 100-len(pauses), c.atOnce, pauses)
		}
		if later := now.Add(2 * time.Minute); fight.Pause(later) != 0 {
			t.Errorf("%s: the fight is not forgotten", c.name)
		}
	}
}
