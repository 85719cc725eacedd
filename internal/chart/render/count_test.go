package render

import (
	"strings"
	"testing"
)

func TestTooManyObjectsAreRefusedUnparsed(t *testing.T) {
	const item = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	const cronJob = "{kind: CronJob, metadata: {}, spec: {jobTemplate: {metadata: {}, spec: {template: {metadata: {}}}}}}"
	for name, c := range map[string]struct {
		text    string
		refused bool
	}{
		"at the limit":        {strings.Repeat(item+"\n---\n# off\n---\n", MaxObjects), false},
		"past it":             {strings.Repeat(item+"\n---\n", MaxObjects+1), true},
		"a list at the limit": {"kind: List\nitems:\n" + strings.Repeat("- "+cronJob+"\n", MaxObjects), false},
		"a list far past it":  {"kind: List\nitems:\n" + strings.Repeat("- "+item+"\n", 10*MaxObjects), true},
		"a list in JSON":      {`{"items":[` + strings.Repeat(`{"metadata":{}},`, 10*MaxObjects) + `null],"kind":"List"}`, true},
		"one large object":    {"kind: ConfigMap\ndata:\n  items: |\n" + strings.Repeat("    metadata: {}\n", 10*MaxObjects), false},
	} {
		if count := countObjects(splitDocuments(map[string]string{"a.yaml": c.text})); (count > MaxObjects) != c.refused {
			t.Errorf("%s: counted %d", name, count)
		}
	}
}
