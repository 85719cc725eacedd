package expression

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const password = "hunter2-hunter2"

func object() map[string]any {
	items := make([]any, 500)
	for i := range items {
		items[i] = map[string]any{"name": fmt.Sprint("item-", i), "ready": true}
	}
	return map[string]any{
		"data": map[string]any{"password": password, "large": strings.Repeat("x", 1<<20), "encoded": "b2s="},
		"status": map[string]any{
			"replicas": int64(3), "load": 0.5, "phase": "Running", "items": items, "since": "2026-01-02T03:04:05+02:00",
			"conditions": []any{map[string]any{"type": "Ready", "status": "True"}},
		},
	}
}

func eval(t *testing.T, text string) (bool, error) {
	t.Helper()
	condition, err := Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return condition.Eval(object())
}

func TestDialect(t *testing.T) {
	for _, text := range []string{
		`status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')`,
		`status.replicas > 2.5 && status.load < 1`,
		`status.?missing.?deeper.orValue('none') == 'none' && !has(status.missing)`,
		`status.phase.lowerAscii().replace('run', 'spin') == 'spinning' && status.phase.indexOf('n') == 2`,
		`status.phase.matches('^Run') && matches(status.phase, 'ing$') && status.phase in ['Running', 'Done']`,
		`['a', 'b'].join() == 'ab' && ['a', 'b'].join('-') == 'a-b' && '%d up'.format([status.replicas]) == '3 up'`,
		`sets.contains(status.conditions.map(c, c.type), ['Ready'])`,
		`string(base64.decode(data.encoded)) == 'ok'`,
		`timestamp(status.since).getHours() == 1`,
		`status.items.filter(item, item.ready).map(item, item.name).size() == size(status.items)`,
		`data.large.contains('x')`,
		"// Either will do.\r\nspec.ready ||\r\n  status.replicas == 3\r\n",
	} {
		if holds, err := eval(t, text); !holds || err != nil {
			t.Errorf("%s gives %t, %v", text, holds, err)
		}
	}
}

func TestErrorsGiveThePlaceAndNoData(t *testing.T) {
	for text, want := range map[string]string{
		`spec.ready`:                          "spec.ready is not set",
		"true &&\n  status.ready":             "line 2, column 9: ready is not set",
		`status[data.password]`:               "the key is not set",
		`timestamp(data.password) < now`:      "does not have the type or the form",
		`duration(data.password).getHours()`:  "does not have the type or the form",
		`'x'.matches('(' + data.password)`:    "does not have the type or the form",
		`data.password.format([1]) > 1`:       "line 1, column",
		`status.conditions[size(data.large)]`: "index out of bounds",
		`status.replicas.matches('3')`:        "no such function",
		`data.password`:                       "it gives a string, and must give true or false",
	} {
		if _, err := eval(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"dep.ready &&\n  self.a = 1":           "line 2, column 10: Syntax error",
		`other.ready`:                          "line 1, column 1: undeclared reference to 'other'",
		`size(dep.items)`:                      "it gives a int",
		strings.Repeat("dep.a || ", 500) + "1": "size exceeds limit",
		"[dep]" + strings.Repeat(".map(x, [x, x])", 9) + " == []": "too many computed items",
	} {
		if _, err := Compile(text, "dep", "self"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %q", text, err, want)
		}
	}
}

func TestCostIsLimited(t *testing.T) {
	for _, text := range []string{
		`status.items.all(a, status.items.all(b, status.items.all(c, true)))`,
		`['x']` + strings.Repeat(".map(s, s + s)", 40) + " == []",
		`[[1]]` + strings.Repeat(".map(l, l + l)", 40) + " == []",
		`data.large.replace('', data.large) == '' || true`,
		`status.items.map(item, item.name).join(data.large) == ''`,
		`status.items.map(item, data.large) == []`,
	} {
		if _, err := eval(t, text); !errors.Is(err, errTooCostly) {
			t.Errorf("%.60s gives %v", text, err)
		}
	}
}

func TestOneTextIsCompiledOnce(t *testing.T) {
	first, _ := Compile("dep.ready", "dep")
	if again, _ := Compile("dep.ready", "dep"); first == nil || again != first {
		t.Error("it was compiled again")
	}
	if _, err := Compile("dep.ready", "self"); err == nil {
		t.Error("the program for other variables was used")
	}
}
