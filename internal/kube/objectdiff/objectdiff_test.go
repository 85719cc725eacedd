package objectdiff_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/redact"
)

func diff(t *testing.T, before, after string, secrets *redact.Redactor) string {
	t.Helper()
	parse := func(text string) []*manifest.Object {
		objects, err := manifest.Parse(text, "test")
		if err != nil {
			t.Fatal(err)
		}
		return objects
	}
	old, updated := parse(before), parse(after)
	var text strings.Builder
	for _, change := range objectdiff.Compare(old, updated, secrets) {
		fmt.Fprintln(&text, change.Action, change.Key)
		for _, hunk := range change.Hunks {
			fmt.Fprintf(&text, "%s\n%s\n", hunk.Header, strings.Join(hunk.Lines, "\n"))
		}
	}
	if !cmp.Equal(old, parse(before)) || !cmp.Equal(updated, parse(after)) {
		t.Error("Compare has changed its arguments")
	}
	return text.String()
}

func object(kind, name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}\n", kind, name, fields)
}

func TestObjectsAreAddedChangedAndDeleted(t *testing.T) {
	same := object("ConfigMap", "same", "data: {}")
	got := diff(t, same+object("ConfigMap", "old", "")+object("ConfigMap", "page", "data: {a: b}"),
		object("ConfigMap", "page", "data: {a: c}")+same+object("ConfigMap", "new", ""), nil)
	want := `Changed ConfigMap page
@@ -1,6 +1,6 @@
 apiVersion: v1
 data:
-  a: b
+  a: c
 kind: ConfigMap
 metadata:
   name: page
Added ConfigMap new
@@ -0,0 +1,4 @@
+apiVersion: v1
+kind: ConfigMap
+metadata:
+  name: new
Deleted ConfigMap old
@@ -1,4 +0,0 @@
-apiVersion: v1
-kind: ConfigMap
-metadata:
-  name: old
`
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestAChangedSecretShowsAsChangedButIsNotShown(t *testing.T) {
	version := func(password string) string {
		encoded := base64.StdEncoding.EncodeToString([]byte("user:" + password))
		return object("Secret", "login", "stringData: {password: "+password+", pin: '7'}") +
			object("ConfigMap", "copy",
				`data: {file: "port=80\nkey=from-a-reference\npassword=`+password+`\n", basic: `+encoded+`}, port: 987654`)
	}
	secrets := &redact.Redactor{}
	secrets.AddValues([]any{"from-a-reference", int64(987654)})
	got := diff(t, version("first-password"), version("second-password"), secrets)
	for _, line := range []string{
		"-  password: '[redacted]'", "+  password: '[redacted]'", "   pin: '[redacted]'", "+  basic: '[redacted]'",
		"     port=80", "     key=[redacted]", "-    password=[redacted]", "+    password=[redacted]",
	} {
		if !strings.Contains(got, "\n"+line+"\n") {
			t.Errorf("no line %q in:\n%s", line, got)
		}
	}
	got += diff(t, "", version("first-password"), secrets)
	if strings.Contains(got, "-password") || strings.Contains(got, "987654") {
		t.Errorf("a secret is shown:\n%s", got)
	}
}

func TestTheSpellingOfASecretIsNoChange(t *testing.T) {
	if got := diff(t, object("Secret", "a", "stringData: {a: b}"), object("Secret", "a", "data: {a: Yg==}"), nil); got != "" {
		t.Error(got)
	}
}
