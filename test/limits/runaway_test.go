package limits

import (
	"strings"
	"testing"
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestRunawayChartStallsWhileAnotherReleaseCarriesOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		chart h.Files
		// cause is empty where the machine's speed decides whether time or memory runs out first.
		reason, cause string
		// slow is set if the render lasts for its whole deadline.
		slow bool
	}{
		"endless template": {
			chart:  h.Files{"loop.yaml": "{{ range 9000000000000 }}{{ end }}"},
			reason: "RenderLimitExceeded", cause: "within 25s", slow: true,
		},
		"tpl recursion": {
			chart:  h.Files{"values.yaml": `again: "{{ tpl .Values.again . }}"`, "loop.yaml": "{{ tpl .Values.again . }}"},
			reason: "RenderLimitExceeded",
		},
		"huge until": {
			chart: h.Files{"list.yaml": "{{ range until 9000000000 }}{{ end }}"}, reason: "RenderLimitExceeded",
		},
		"decompression bomb": {
			chart: h.Files{"files/zeros": strings.Repeat("\x00", 101<<20)}, reason: "RenderLimitExceeded", cause: "decompress",
		},
		"path that leaves": {chart: h.Files{"../../outside": "text"}, reason: "ChartInvalid", cause: "parent directory"},
		"schema reference": {
			chart:  h.Files{"values.schema.json": `{"$ref": "file:///schema.json"}`},
			reason: "ChartInvalid", cause: "may load no file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.ConfigMap("{{ .Release.Name }}"))
			e.Publish("2.0.0", h.ConfigMap("{{ .Release.Name }}"), c.chart)
			healthy := e.Declare("healthy", "").AwaitReady()

			began := time.Now()
			runaway := e.Declare("runaway", "chart: {version: 2.0.0}")
			healthy.Edit("values: {value: meanwhile}").AwaitReady()
			stalled := h.Current(runaway.Get(), v1alpha1.ConditionStalled)
			if c.slow && stalled != nil && stalled.Reason == c.reason {
				t.Error("the healthy release was upgraded only after the runaway render had ended")
			}
			e.WantText(runaway.AwaitStalled(c.reason), c.cause)
			t.Logf("stalled after %.1f s with the default limits", time.Since(began).Seconds())
			runaway.WantHistory("")
			h.Want(e, "the runaway's object", e.Value("runaway"), "absent")

			healthy.Edit("values: {value: afterwards}").AwaitReady().WantHistory("1 superseded, 2 superseded, 3 deployed")
			runaway.Edit("chart: {version: 1.0.0}").AwaitReady().WantHistory("1 deployed")
		})
	}
}
