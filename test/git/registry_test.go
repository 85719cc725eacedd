package git

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestAMovingTagMovesOnlyByAPoll(t *testing.T) {
	e, _, _ := start(t)
	registry := sourcetest.NewRegistry(t)
	push := func(version string, more ...h.Files) []byte {
		archive := e.Archive(version, append(more, h.ConfigMap("{{ .Release.Name }}"))...)
		registry.Push(h.ChartName, "latest", archive)
		return archive
	}
	first := push("1.0.0")
	address := registry.URL + "/" + h.ChartName + ":latest"
	chart := fmt.Sprintf("url: %q, plainHTTP: true, interval: 1h", address)
	web := e.Declare("web", "chart: {"+chart+"}").AwaitRevision(1)
	// A ReleaseSet holds a tag still in this way.
	pinned := e.Declare("pinned", fmt.Sprintf(`chart: {%s, digest: "sha256:%x"}`, chart, sha256.Sum256(first))).AwaitRevision(1)
	e.Helm("install", "adopted", e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}")))
	adopted := e.Declare("adopted", "chart: {"+chart+"}").AwaitRevision(1)

	// The subchart makes it so large that a poll does not keep the archive.
	push("2.0.0", h.Files{"charts/big/Chart.yaml": "{apiVersion: v2, name: big, version: 1.0.0}", "charts/big/data": noise(3 << 20)})
	for _, release := range []*h.Release{web, pinned, adopted} {
		release.Edit("values: {value: edited}").AwaitRevision(2)
		h.Want(e, "version of "+release.Name, release.Get().Status.Chart.Version, "1.0.0")
		h.Want(e, "value of "+release.Name, e.Value(release.Name), "edited")
	}
	web.Annotate(v1alpha1.RefreshAnnotation, "now").AwaitRevision(3)
	h.Want(e, "version after a poll", web.Get().Status.Chart.Version, "2.0.0")
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

func TestASchemaThatRefersToAnAddressIsChecked(t *testing.T) {
	e, _, _ := start(t)
	schemas := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"definitions": {"word": {"type": "string"}}}`)
	}))
	t.Cleanup(schemas.Close)
	e.Publish("1.0.0", h.ConfigMap("web"), h.Files{
		"values.schema.json": `{"properties": {"value": {"$ref": "` + schemas.URL + `/all.json#/definitions/word"}}}`,
	})
	web := e.Declare("web", "values: {value: fits}").AwaitRevision(1)
	e.WantText(web.Edit("values: {value: 1}").AwaitStalled("ValuesInvalid"), "value: got number, want string")
}
