package resolve

import (
	"encoding/json"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
)

func TestAnEntryIsAssignedToItsPath(t *testing.T) {
	for _, c := range []struct {
		inline, path, text string
		literal            bool
		want               string
	}{
		{"{}", "db.port", "5432", false, `{"db":{"port":5432}}`},
		{"{}", "db.port", `"5432"`, false, `{"db":{"port":"5432"}}`},
		{"{}", "hosts", "{a,b}", false, `{"hosts":["a","b"]}`},
		{"{}", `labels.a\.b`, "true", false, `{"labels":{"a.b":true}}`},
		{"{}", "password", `{a,b=c}\[0]`, true, `{"password":"{a,b=c}\\[0]"}`},
		// It reaches into the maps and lists of a layer that is repeated on top, but not over its top-level values.
		{"{db: {user: app, password: inline}}", "db.password", "secret", false, `{"db":{"password":"secret","user":"app"}}`},
		{"{env: [{name: KEY}]}", "env[0].value", "secret", false, `{"env":[{"name":"KEY","value":"secret"}]}`},
		{"{password: inline}", "password", "secret", false, `{"password":"inline"}`},
	} {
		got, _ := readAssigned(t, c.inline, c.path, c.text, c.literal)
		if text, _ := json.Marshal(got.Values); string(text) != c.want || got.Err != nil {
			t.Errorf("%s=%s over %s gives %s and %v, want %s", c.path, c.text, c.inline, text, got.Err, c.want)
		}
	}
}

func TestAnAssignedSecretIsNeverShown(t *testing.T) {
	_, secrets := readAssigned(t, "{}", "password", `"hunter2hunter2"`, false)
	if strings.Contains(secrets.Text("a hunter2hunter2"), "hunter2") {
		t.Error("the value without its quotes is not redacted")
	}
	got, _ := readAssigned(t, "{}", "password", "hunter2,hunter3", false)
	if got.Err == nil || strings.Contains(got.Err.Error(), "hunter") {
		t.Errorf("a value with a comma gives the error %v", got.Err)
	}
}

func readAssigned(t *testing.T, inline, path, text string, literal bool) (*Inputs, *redact.Redactor) {
	under := release.ValueLayer{Field: "inline", Text: []byte(inline), Again: true}
	from := &v1alpha1.ValuesSource{Kind: "Secret", Name: "s"}
	entry := release.ValueLayer{Field: "entry", From: from, SetPath: path, Literal: literal}
	intent, secrets := &release.Intent{}, &redact.Redactor{}
	intent.Values = []release.ValueLayer{under, entry, under}
	intent.Supplied = map[manifest.Key]map[string][]byte{intent.KeyOf(entry): {defaultValuesKey: []byte(text)}}
	return Read(t.Context(), intent, nil, nil, secrets), secrets
}
