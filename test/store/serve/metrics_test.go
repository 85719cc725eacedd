package serve

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pawl.dev/pawl/test/store/storetest"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics, "--backup-dir="+t.TempDir())
	client := server.Client(t)
	put(t, client, "/a", "1")
	put(t, client, "/a", "2")
	head := put(t, client, "/b", "1")
	for name, want := range map[string]float64{
		"pawl_store_keys": 2, "pawl_store_revision": float64(head), "pawl_store_database_up": 1,
		`pawl_store_requests_total{code="OK",method="Put"}`: 3,
	} {
		if got := server.Metric(name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	for _, name := range []string{"go_goroutines", "process_start_time_seconds"} {
		if server.Metric(name) <= 0 {
			t.Errorf("%s is not above 0", name)
		}
	}
	expectStatus(t, server.MetricsURL()+"/debug/pprof/heap", http.StatusNotFound)

	manual, err := os.ReadFile("../../../docs/reference/store.md")
	must(t, err)
	_, page := fetch(t, nil, server.MetricsURL()+"/metrics")
	for _, match := range regexp.MustCompile(`# TYPE (pawl_store_\w+)`).FindAllStringSubmatch(page, -1) {
		if !regexp.MustCompile("`" + match[1] + "[`{]").Match(manual) {
			t.Errorf("the manual lacks the metric %s", match[1])
		}
	}
}

func TestProfilingWhenAskedFor(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics, "--metrics-enable-profiling")
	_, profile := fetch(t, nil, server.MetricsURL()+"/debug/pprof/goroutine?debug=1")
	expectText(t, profile, "goroutine profile", "pawl.dev/pawl/internal/store")
}

func TestEachLoopHasAnAlertAndEachAlertItsMetrics(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics, "--backup-dir="+t.TempDir())
	server.WaitLog("took a backup")
	_, page := fetch(t, nil, server.MetricsURL()+"/metrics")
	rules, err := os.ReadFile("../../../deploy/monitoring/store-alerts.yaml")
	must(t, err)
	manual, err := os.ReadFile("../../../docs/reference/store.md")
	must(t, err)
	all := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, strings.Split(match[1], "|")...)
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	const loop = `loop=~?"([\w|]+)"`
	if exported, watched := all(loop, page), all(loop, string(rules)); len(exported) == 0 || !slices.Equal(exported, watched) {
		t.Errorf("the loops are %q, and the alerts watch %q", exported, watched)
	}
	for _, metric := range all(`(pawl_store_\w+)`, string(rules)) {
		expectText(t, page, "# TYPE "+metric+" ")
	}
	expectText(t, string(manual), all(`alert: (\w+)`, string(rules))...)
}
