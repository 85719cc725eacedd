package webhook

import (
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
)

// A form says what its JSON says, and no push concerns an invalid address or a pinned commit.
func FuzzPush(f *testing.F) {
	f.Add(`{"ref": "refs/heads/main", "after": "c1", "repository": {"clone_url": "https://git.example/a", "ssh_url": "-"}}`)
	f.Add(`{"push": {"changes": [{"new": {"type": "tag", "name": "v1"}}]}, "project": {"links": {"clone": [{"href": "a.b:c"}]}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		plain := parsePush(http.Header{}, []byte(body))
		form := parsePush(http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, []byte("payload="+url.QueryEscape(body)))
		_, moved := plain.moves(v1alpha1.GitRef{Branch: "main", Commit: "c0"})
		if !reflect.DeepEqual(plain, form) || moved || plain.isOf("") || plain.isOf("/srv/repo") {
			t.Fatalf("got %+v, and as a form %+v", plain, form)
		}
	})
}
