package source

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// decodeWhole is the oracle: one decode of the whole text.
func decodeWhole(text string) (map[string][]indexEntry, error) {
	var whole struct {
		Entries map[string][]struct {
			Version, Digest string
			URLs            []string
		}
	}
	err := yaml.Unmarshal([]byte(text), &whole)
	charts := map[string][]indexEntry{}
	for name, versions := range whole.Entries {
		for _, listed := range versions {
			if listed.Version != "" {
				charts[name] = append(charts[name], indexEntry{listed.Version, append(listed.URLs, "")[0], listed.Digest})
			}
		}
	}
	return charts, err
}

// distractions are fields whose text looks like the structure around them. "»" is the entry's indentation.
var distractions = []string{
	"description: plain",
	"description: plain and\n»  - folded",
	"description: |\n»  entries:\n»  - version: 9.9.9\n\n»    urls: [no]",
	"description: >+\n»  # kept\n\n",
	"description: \"open\nentries:\n  other:\n  - version: 9.9.9\n»end\"",
	"description: 'it''s\n- version: 9.9.9\n  '",
	"description: \"a\u2028b\u0085c\u2029d\rz\"",
	"keywords: [a,\n  b,\n»]",
	"dependencies:\n»- name: db\n»  version: 9.9.9\n»  urls:\n»  - no",
	"annotations:\n»  entries: x # - version: 9.9.9",
}

func drawYAMLIndex(t *rapid.T) string {
	var out strings.Builder
	chance := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 7 }
	spaces := func(low int) string { return strings.Repeat(" ", rapid.IntRange(low, 4).Draw(t, "indent")) }
	line := func(text string) {
		if chance("comment") {
			out.WriteString(rapid.SampledFrom([]string{"\n", "# entries:\n", "  # - version: 9.9.9\n"}).Draw(t, "filler"))
		}
		out.WriteString(text + "\n")
	}
	useAnchors, anchored := rapid.Bool().Draw(t, "anchors"), false
	drawEntry := func(dash string, number int) {
		inner := dash + "  "
		fields := []string{
			fmt.Sprintf(rapid.SampledFrom([]string{
				"version: 1.0.%d", "version: 1.%d0", `"version": 'v%d.0.0+a'`,
			}).Draw(t, "version"), number),
			fmt.Sprintf(rapid.SampledFrom([]string{
				"urls: [a%d.tgz, b]", "urls:\n»- a%d.tgz", "urls:\n»  - a%d.tgz # c", "home: h%d",
			}).Draw(t, "urls"), number),
			fmt.Sprintf("digest: 0%de1", number),
			rapid.SampledFrom(distractions).Draw(t, "distraction"),
		}
		body := strings.ReplaceAll(strings.Join(rapid.Permutation(fields).Draw(t, "fields"), "\n»"), "»", inner)
		switch {
		case useAnchors && chance("anchor"):
			anchored = true
			line(dash + "- &base\n" + inner + body)
		case anchored && rapid.Bool().Draw(t, "merge"):
			line(dash + "- <<: *base\n" + inner + "version: 3.0.0")
		case chance("flow entry"):
			line(dash + "- {version: 2.0.0,\n" + inner + "urls: [f.tgz]}")
		case chance("empty entry"):
			line(dash + "-")
		case chance("lone dash"):
			line(dash + "- # next line\n\n" + inner + body)
		default:
			line(dash + "- " + body)
		}
	}
	drawEntries := func() {
		line(rapid.SampledFrom([]string{"entries:", `"entries": # all`}).Draw(t, "entries"))
		indent := spaces(1)
		for i := range rapid.IntRange(0, 5).Draw(t, "charts") {
			name := indent + fmt.Sprintf(rapid.SampledFrom([]string{
				"web%d:", "%d:", `"a: \"é%d":`, "? k%d\n" + indent + ":",
			}).Draw(t, "name"), i)
			if chance("flow versions") {
				line(name + " [{version: 1.0.0},\n" + indent + " {version: 1.1.0, urls: [u]}]")
				continue
			}
			line(name)
			dash := indent + spaces(0)
			for number := range rapid.IntRange(0, 6).Draw(t, "versions") {
				drawEntry(dash, number)
			}
		}
	}
	out.WriteString(rapid.SampledFrom([]string{"", "---\n", "%YAML 1.1\n---\n"}).Draw(t, "start"))
	sections := []func(){
		drawEntries, func() { line("apiVersion: v1") }, func() { line("mirrors:\n- a\nserverInfo:\n  web:\n  - version: 9.9.9") },
	}
	for _, i := range rapid.Permutation([]int{0, 1, 2}).Draw(t, "sections") {
		sections[i]()
	}
	out.WriteString(rapid.SampledFrom([]string{"", "...\n", "---\nentries:\n  late:\n  - version: 9.9.9\n"}).Draw(t, "end"))
	return out.String()
}

// drawEncoding saves text as some editor might.
func drawEncoding(t *rapid.T, text string) string {
	if rapid.Bool().Draw(t, "CRLF") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if rapid.Bool().Draw(t, "no final break") {
		text = strings.TrimRight(text, "\r\n")
	}
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	return []string{text, "\ufeff" + text, utf16}[rapid.IntRange(0, 2).Draw(t, "encoding")]
}

func agreesWithWholeDecode(t *rapid.T, text string) {
	text = drawEncoding(t, text)
	want, err := decodeWhole(text)
	if err != nil {
		t.Fatalf("the generator is wrong: %v\n%s", err, text)
	}
	limits := defaultIndexLimits
	limits.piece = rapid.IntRange(1, 300).Draw(t, "piece")
	got, err := readIndex("index", strings.NewReader(text), limits)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	if !reflect.DeepEqual(got.charts, want) {
		t.Fatalf("got  %v\nwant %v\n%s", got.charts, want, text)
	}
}

func TestYAMLIndexAgreesWithWholeDecode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { agreesWithWholeDecode(t, drawYAMLIndex(t)) })
}

func TestJSONAndFlowIndexesAgreeWithWholeDecode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a-c0-9é."{\[, ]{0,6}`)
		entry := rapid.Custom(func(t *rapid.T) *listedVersion {
			return &listedVersion{word.Draw(t, "version"), rapid.SliceOfN(word, 0, 2).Draw(t, "urls"), word.Draw(t, "digest")}
		})
		entries := rapid.MapOfN(word, rapid.SliceOfN(entry, 0, 4), 0, 4).Draw(t, "entries")
		start := rapid.SampledFrom([]string{
			`{"apiVersion":"v1","x":{"entries":[1]},"entries":`, "{apiVersion: v1, # flow\n entries: ",
		}).Draw(t, "start")
		agreesWithWholeDecode(t, start+string(must(json.MarshalIndent(entries, "", " ")))+"}")
	})
}

func TestDamagedIndexIsReadOrRefusedCleanly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := drawYAMLIndex(t)
		at := rapid.IntRange(0, len(text)).Draw(t, "at")
		text = text[:at] + rapid.SampledFrom([]string{
			"\n", " ", "\t", "\"", "[", "- ", "*" + hidden, "\x00", "\r", ": ",
		}).Draw(t, "damage") + text[at:]
		limits := defaultIndexLimits
		limits.piece = rapid.IntRange(1, 300).Draw(t, "piece")
		got, err := readIndex("index", strings.NewReader(text), limits)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "index is not") || strings.Contains(err.Error(), hidden) {
				t.Fatal(err)
			}
		} else if want, err := decodeWhole(text); err == nil && !reflect.DeepEqual(got.charts, want) {
			t.Fatalf("got  %v\nwant %v\n%s", got.charts, want, text)
		}
	})
}

func TestUnreadableIndexes(t *testing.T) {
	const start = "apiVersion: v1\nentries:\n  web:\n"
	many := func(count int) string { return strings.Repeat("  - version: 1.0.0\n", count) }
	read := func(text string) error {
		_, err := readIndex("index", strings.NewReader(text), indexLimits{piece: 64, whole: 1024, kept: 20_000})
		return err
	}
	wantFault(t, read(""), ReasonSourceInvalid, false, "not a chart index")
	wantFault(t, read(`{"message":"`+hidden+`"}`), ReasonSourceInvalid, false, "not a chart index")
	wantFault(t, read("apiVersion: v1\nentries: "+hidden), ReasonSourceInvalid, false, "not a chart index")
	wantFault(t, read(start+many(100)+"  - version: @"+hidden+"\n"), ReasonSourceInvalid, false, "near line 104")
	wantFault(t, read(`{"entries":{"web":[`+strings.Repeat("{},", 500)), ReasonSourceInvalid, false, "not valid JSON")
	wantFault(t, read(start+strings.Repeat("  - &a {version: 1.0.0}\n", 100)), ReasonSourceTooLarge, false, "anchors")
	wantFault(t, read(start+"  - version: "+strings.Repeat("1", 9000)), ReasonSourceTooLarge, false, "huge entry")
	wantFault(t, read(`{"generated":"`+strings.Repeat("1", 9000)+`"}`), ReasonSourceTooLarge, false, "huge entry")
	wantFault(t, read(start+many(1000)), ReasonSourceTooLarge, false, "list of versions")
}

func TestMalformedEntriesAreSkipped(t *testing.T) {
	const entries = `{"web": [null, 3, {"version": "1.0.0", "urls": {}}, {"version": "2.0.0"}], "api": null}`
	for _, text := range []string{"apiVersion: v1\nentries: " + entries, `{"apiVersion": "v1", "entries": ` + entries + "}"} {
		got, err := readIndex("index", strings.NewReader(text), defaultIndexLimits)
		if err != nil || !maps.EqualFunc(got.charts, map[string][]indexEntry{"web": {{version: "2.0.0"}}}, slices.Equal) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestRepeatedKeysStayCheap(t *testing.T) {
	read := func(keys int) (*index, error) {
		text := "apiVersion: v1\nentries:\n  web:\n  - {" + strings.Repeat("a,", keys) + "}\n  - version: 1.0.0\n"
		return readIndex("index", strings.NewReader(text), defaultIndexLimits)
	}
	const keys = 1000
	allocations := testing.AllocsPerRun(1, func() {
		if got, err := read(keys); err != nil || len(got.charts["web"]) != 1 {
			t.Errorf("got %v, %v", got, err)
		}
	})
	if allocations > 20*keys {
		t.Errorf("%d repeats of a key took %.0f allocations", keys, allocations)
	}
	_, err := read(maxMappingKeys + 1)
	wantFault(t, err, ReasonSourceTooLarge, false, "5000 keys")
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Each format has 600 charts of 100 versions, at about 1 kB a version.
var hugeIndexes = map[string]struct{ start, chart, entry, nextEntry, nextChart, end string }{
	"YAML": {
		start: "apiVersion: v1\nentries:\n",
		chart: "  chart%d:\n",
		entry: "  - annotations:\n      changes: |\n" + strings.Repeat("        - one more thing that is better than "+
			"it was before\n", 10) +
			"    dependencies:\n    - name: common\n      version: 2.x.x\n    description: 'A chart: one\n      of many'\n" +
			"    digest: %s\n" +
			"    keywords:\n" + strings.Repeat("    - keyword\n",
			15) + "    urls:\n    - https-and-a-long-path/../a.tgz\n    version: 1.0.%d\n",
	},
	"JSON": {
		start: `{"apiVersion":"v1","entries":{`,
		chart: `"chart%d":[`,
		entry: `{"description":"` + strings.Repeat("words ",
			145) + `","digest":"%s","urls":["https-and-a-long-path/../a.tgz"],"version":"1.0.%d"}`,
		nextEntry: ",", nextChart: "],", end: "]}}",
	},
}

func TestHugeIndexIsDownloadedOnceInBoundedMemory(t *testing.T) {
	const charts, versions, callers, heapLimit = 600, 100, 50, 30 << 20
	archive := chart(t, "1.0.0")
	for name, format := range hugeIndexes {
		t.Run(name, func(t *testing.T) {
			type measurement struct{ sent, peak int64 }
			measured := make(chan measurement, callers)
			before := liveHeap()
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("ETag", `"1"`)
				if r.Header.Get("If-None-Match") == `"1"` {
					w.WriteHeader(http.StatusNotModified)
					return
				}
				if r.URL.Path == "/a.tgz" {
					_, _ = w.Write(archive)
					return
				}
				var m measurement
				out := bufio.NewWriter(w)
				write := func(text string) { m.sent += int64(must(io.WriteString(out, text))) }
				write(format.start)
				for i := range charts {
					write(strings.Repeat(format.nextChart, min(i, 1)) + fmt.Sprintf(format.chart, i))
					for j := range versions {
						write(strings.Repeat(format.nextEntry, min(j, 1)) + fmt.Sprintf(format.entry, sum(archive), j))
					}
					if i%50 == 49 {
						m.peak = max(m.peak, liveHeap()-before)
					}
				}
				write(format.end)
				out.Flush()
				measured <- m
			})

			f := newFixture(t, Options{})
			fetchAll := func() {
				var group sync.WaitGroup
				for i := range callers {
					group.Go(func() {
						got, err := f.Fetch(t.Context(), Ref{
							Repo: server.URL, Name: fmt.Sprint("chart", charts-1-i*12),
						}, anonymous, maxAge)
						if err != nil || got.Version != "1.0.99" {
							t.Errorf("got version %q, %v", got.Version, err)
						}
					})
				}
				group.Wait()
			}
			fetchAll()
			server.saw(t, "index.yaml", "a.tgz")
			m, kept := <-measured, liveHeap()-before
			t.Logf("index %.1f MB; live heap: peak %.1f MB, kept %.1f MB, charged to the cache %.1f MB",
				float64(m.sent)/1e6, float64(m.peak)/1e6, float64(kept)/1e6, float64(f.cache.used)/1e6)
			if m.sent < 60e6 || max(m.peak, kept) > heapLimit {
				t.Errorf("want an index of 60 MB read within %d bytes", heapLimit)
			}

			f.expire()
			fetchAll()
			server.saw(t, "index.yaml")
			if len(measured) > 0 {
				t.Error("the unchanged index was sent again")
			}
		})
	}
}
