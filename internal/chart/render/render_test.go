package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/fault"
)

// secret stands for a value that no message may quote.
const secret = "s3cr3t"

func TestBadInputNamesItsCause(t *testing.T) {
	pool := newPool(t, Options{})
	subchart := "{apiVersion: v2, name: sub, version: 1.0.0}"
	for name, test := range map[string]struct {
		chart  files
		values map[string]any
		reason fault.Reason
		phrase string
	}{
		"no version":       {files{"Chart.yaml": "name: demo"}, nil, ReasonChartInvalid, "version is required"},
		"future chart API": {files{"Chart.yaml": "{apiVersion: v9, name: a, version: 1.0.0}"}, nil, ReasonChartInvalid, `"v9"`},
		"bad values.yaml":  {files{"values.yaml": "a: ["}, nil, ReasonChartInvalid, "values.yaml"},
		"library":          {files{"Chart.yaml": chartYAML + "type: library"}, nil, ReasonChartInvalid, "library chart"},
		"missing subchart": {
			files{"Chart.yaml": chartYAML + "dependencies: [{name: db}]"}, nil, ReasonChartInvalid, "depends on db",
		},
		"bad CRD":     {files{"crds/a.yaml": "a: ["}, nil, ReasonChartInvalid, "demo/crds/a.yaml"},
		"bad schema":  {files{"values.schema.json": "{"}, nil, ReasonChartInvalid, "not a valid schema"},
		"old cluster": {files{"Chart.yaml": chartYAML + "kubeVersion: '>=2'"}, nil, ReasonKubeVersionUnsupported, "v1.34.3"},
		"syntax":      {files{"templates/a.yaml": "\n{{ if }}"}, nil, ReasonTemplateFailed, "demo/templates/a.yaml:2"},
		"required": {
			files{"templates/a.yaml": `{{ required "set host" .Values.host }}`}, nil, ReasonTemplateFailed, "set host",
		},
		"environment": {files{"templates/a.yaml": `{{ env "HOME" }}`}, nil, ReasonTemplateFailed, `"env" not defined`},
		"not YAML":    {files{"templates/a.yaml": "a: b: " + secret}, nil, ReasonTemplateFailed, "demo/templates/a.yaml"},
		"map as a key": {
			files{"templates/a.yaml": "a: { { " + secret + " } }"}, nil, ReasonTemplateFailed, "demo/templates/a.yaml",
		},
		"include recursion": {
			files{"templates/a.yaml": `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`}, nil,
			ReasonTemplateFailed, "nested reference",
		},
		"bad tpl": {
			files{"templates/a.yaml": "{{ tpl .Values.text . }}"}, map[string]any{"text": secret + `"{{`},
			ReasonTemplateFailed, "unclosed action",
		},
		"scalar for a subchart": {
			files{"charts/sub/Chart.yaml": subchart}, map[string]any{"sub": secret}, ReasonValuesInvalid, "sub is not a map",
		},
		"not data": {nil, map[string]any{"f": func() {}}, ReasonValuesInvalid, "use only maps"},
	} {
		t.Run(name, func(t *testing.T) {
			request := requestFor(test.chart)
			request.Values = test.values
			_, err := pool.Render(t.Context(), request)
			wantPermanent(t, err, test.reason, test.phrase)
			if message := err.Error(); strings.Contains(message, secret) || len(message) > maxMessageBytes+10 {
				t.Errorf("quotes a value or is too long: %s", message)
			}
		})
	}
	for _, data := range []string{"", "<html>", string(pack(nil).Data[:40])} {
		_, err := pool.Inspect(t.Context(), Archive{Data: []byte(data)})
		wantPermanent(t, err, ReasonChartInvalid, "helm package")
	}
}

func TestSchemaErrorsNamePathsAndQuoteNoValue(t *testing.T) {
	pool := newPool(t, Options{})
	request := requestFor(files{
		"values.schema.json": `{"$schema": "http://json-schema.org/draft-07/schema#", "required": ["host"], "properties": {
			"pattern": {"pattern": "^a$"}, "format": {"format": "ipv4"}, "enum": {"enum": ["a", "b"]}, "const": {"const": "a"},
			"pin": {"maximum": 9.5}, "list": {"items": {"type": "integer"}},
			"choice": {"anyOf": [{"type": "null"}, {"maxLength": 2}]}}}`,
		"charts/db/Chart.yaml":         "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.schema.json": `{"properties": {"password": {"minLength": 12}}}`,
	})
	request.Values = map[string]any{
		"pattern": secret, "format": secret, "enum": secret, "const": secret, "choice": secret,
		"pin": int64(731), "list": []any{1.0, secret}, "db": map[string]any{"password": secret},
	}
	_, err := pool.Render(t.Context(), request)
	wantPermanent(t, err, ReasonValuesInvalid,
		"top level: missing property 'host'", "pattern: must match ^a$", "format: must be a valid ipv4",
		"enum: value must be one of",
		"const: value must be", "pin: must be at most 9.5", "list.1: got string, want integer", "either choice: ",
		"db.password: must have at least 12 characters")
	if strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), "731") {
		t.Errorf("quotes a value: %v", err)
	}
	request.SkipSchemaValidation = true
	mustRender(t, pool, request)
}

func TestWarningsRepeatAndQuoteNoValue(t *testing.T) {
	pool := newPool(t, Options{})
	request := requestFor(files{
		"Chart.yaml":         chartYAML + "deprecated: true",
		"values.yaml":        "a: {b: " + secret + "}",
		"values.schema.json": `{"$ref": "urn:example:any"}`,
		"templates/a.yaml":   "{kind: Pod, metadata: {annotations: {helm.sh/hook: someday}}}",
	})
	request.Values = map[string]any{"a": map[string]any{"b": map[string]any{"c": secret}}}
	want := []string{
		"chart demo is deprecated",
		"demo/values.schema.json refers to urn:example:any, which accepts any value",
		"destination for demo.a.b is a table. Ignoring non-table value",
		"skipping unknown hooks hookTypes=someday",
	}
	for range 2 {
		if diff := cmp.Diff(want, mustRender(t, pool, request).Warnings); diff != "" {
			t.Error(diff)
		}
	}
}

func TestCRDsCountAmongCapabilities(t *testing.T) {
	pool := newPool(t, Options{})
	chart := fixture("shop.txtar")
	chart["crds/more.yml"] = "# none\r\n---\r\nkind: List\r\nitems:\r\n- kind: CustomResourceDefinition\r\n" +
		"  spec: {group: shop.example.com, names: {kind: Till}, versions: [{name: v1, served: true}, {name: v0, " +
		"served: false}]}\r\n"
	chart["templates/NOTES.txt"] = "{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions }}"
	request := requestFor(chart)
	const root = "34 [v1 apps/v1 shop.example.com/v1 shop.example.com/v1/Basket shop.example.com/v1/Till"
	wantNotes(t, pool, request, root+" mail.example.com/v1 mail.example.com/v1/Letter]")
	if crds := mustRender(t, pool, request).CRDs; len(crds) != 3 || crds[2].Name != "shop/charts/mailer/crds/letters.json" {
		t.Errorf("CRDs: %v", crds)
	}

	request.Values = map[string]any{"tags": map[string]any{"extras": false}}
	wantNotes(t, pool, request, root+"]")
	request.SkipCRDs = true
	wantNotes(t, pool, request, "34 [v1 apps/v1]")
	want := []File{
		{"shop/crds/baskets.yaml", []byte(chart["crds/baskets.yaml"])},
		{"shop/crds/more.yml", []byte(chart["crds/more.yml"])},
	}
	if diff := cmp.Diff(want, must(pool.ReadCRDs(t.Context(), request.Chart, mustRender(t, pool, request).CRDs))); diff != "" {
		t.Error(diff)
	}
}

func TestValuesKeepTheirTypes(t *testing.T) {
	request := notesRequest(`{{ .Release.Revision }}{{ range .Values.list }} {{ typeOf . }}={{ toJson . }}{{ end }}`)
	request.Revision = 7
	request.Values = map[string]any{"list": []any{1.0, int64(9007199254740993), nil, "1", []any{}, map[string]any{}}}
	wantNotes(t, newPool(t, Options{}), request,
		`7 float64=1 int64=9007199254740993 <nil>=null string="1" []interface {}=[] map[string]interface {}={}`)
}

func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) })
	choices := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), text.AsAny(),
	}
	if depth > 0 {
		choices = append(choices, rapid.SliceOfN(anyValue(depth-1), 0, 4).AsAny(),
			rapid.MapOfN(text, anyValue(depth-1), 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestWireKeepsAnyValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := Request{Values: map[string]any{"value": anyValue(3).Draw(t, "value")}}
		var received Request
		must(0, decoding.Unmarshal(must(encoding.Marshal(sent)), &received))
		if !reflect.DeepEqual(sent, received) {
			t.Fatalf("sent %#v, received %#v", sent.Values, received.Values)
		}
	})
}

func TestClockShift(t *testing.T) {
	const shift = 1000 * 24 * time.Hour
	pool := newPool(t, Options{})
	request := notesRequest(`{{ now | unixEpoch }} {{ dateInZone "2006-01-02T15:04:05Z" "" "UTC" }} {{ ago 0 }} ` +
		`{{ htmlDateInZone 0 "UTC" }} {{ durationRound (now | dateModify "-49h") }}`)
	for _, request.ClockShift = range []time.Duration{shift, 0} {
		earliest := time.Now().Add(request.ClockShift - time.Second)
		fields := strings.Fields(mustRender(t, pool, request).Notes)
		latest := time.Now().Add(request.ClockShift + time.Second)
		for name, read := range map[string]time.Time{
			"now":        time.Unix(must(strconv.ParseInt(fields[0], 10, 64)), 0),
			"dateInZone": must(time.Parse(time.RFC3339, fields[1])),
			"ago":        time.Unix(0, 0).Add(must(time.ParseDuration(fields[2]))),
		} {
			if read.Before(earliest) || read.After(latest) {
				t.Errorf("shifted by %s, %s read %s", request.ClockShift, name, read)
			}
		}
		if fields[3] != "1970-01-01" || fields[4] != "2d" {
			t.Errorf("a fixed date or a fixed age moved: %s", fields[3:])
		}
	}
}

func TestLargestFiles(t *testing.T) {
	got := mustRender(t, newPool(t, Options{}), requestFor(files{
		"a.bin": strings.Repeat("x", 900), "b.bin": strings.Repeat("x", 700), "c.bin": strings.Repeat("x", 600),
		"d.bin":                 strings.Repeat("x", 500),
		"templates/a.yaml":      `{{ repeat 800 "#" }}`,
		"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}", "charts/sub/unstored": strings.Repeat("x", 999),
	})).LargestFiles
	want := []FileSize{
		{"demo/a.bin", 900}, {"demo/templates/a.yaml (rendered)", 800}, {"demo/b.bin", 700}, {"demo/c.bin", 600},
		{"demo/d.bin", 500},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestContentDigest(t *testing.T) {
	pool := newPool(t, Options{})
	const subchart = "{apiVersion: v2, name: sub, version: 1.0.0}"
	chart := files{
		"demo/Chart.yaml": chartYAML + "appVersion: two\n", "demo/Chart.lock": "digest: a\ngenerated: 2020-01-01T00:00:00Z\n",
		"demo/templates/a.yaml": "a: 1\n", "demo/charts/sub/Chart.yaml": subchart,
	}
	inspect := func(changes files, backwards bool) ChartInfo {
		entries := maps.Clone(chart)
		maps.Copy(entries, changes)
		maps.DeleteFunc(entries, func(_, text string) bool { return text == "" })
		order, modified := slices.Sorted(maps.Keys(entries)), time.Unix(1e9, 0)
		if backwards {
			slices.Reverse(order)
			modified = time.Unix(2e9, 0)
		}
		return must(pool.Inspect(t.Context(), Archive{Data: tarball(entries, order, modified)}))
	}

	// Releases store this digest. If it changes, every one of them is upgraded.
	want := ChartInfo{
		Name: "demo", Version: "1.0.0", AppVersion: "two",
		ContentDigest: "sha256:c4ad05ba752b9d3a03e49dbc69c03de1388891ddcc172de7bfe8e2a2a20d93e8",
	}
	for name, got := range map[string]ChartInfo{
		"original":        inspect(nil, false),
		"order and times": inspect(files{"demo/Chart.lock": "digest: a\ngenerated: 2021-01-01T00:00:00Z\n"}, true),
		"packed subchart": inspect(files{
			"demo/charts/sub/Chart.yaml": "", "demo/charts/sub-1.0.0.tgz": string(pack(files{"Chart.yaml": subchart}).Data),
		}, false),
	} {
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	for name, changes := range map[string]files{
		"edit":          {"demo/templates/a.yaml": "a: 2\n"},
		"rename":        {"demo/templates/a.yaml": "", "demo/templates/b.yaml": "a: 1\n"},
		"subchart file": {"demo/charts/sub/values.yaml": "a: 1"},
	} {
		if inspect(changes, false).ContentDigest == want.ContentDigest {
			t.Errorf("%s left the digest unchanged", name)
		}
	}
}

func TestLookup(t *testing.T) {
	pool := newPool(t, Options{})
	request := notesRequest(`{{ $a := lookup "v1" "Secret" "apps" "a" }}{{ typeOf $a.port }} {{ $_ := set $a "port" 0 }}` +
		`{{ (lookup "v1" "Secret" "apps" "a").port }} {{ toJson (lookup "v1" "Secret" "apps" "b") }} ` +
		`{{ toJson (lookup "v1" "Node" "" "") }}`)
	wantNotes(t, pool, request, "<nil>  {} {}")

	var calls []string
	request.Lookup = func(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		calls = append(calls, fmt.Sprint([]string{apiVersion, kind, namespace, name}))
		return map[string]map[string]any{"a": {"port": int64(1000000)}, "": {"items": []any{}}}[name], nil
	}
	wantNotes(t, pool, request, `int64 1000000 {} {"items":[]}`)
	if diff := cmp.Diff([]string{"[v1 Secret apps a]", "[v1 Secret apps b]", "[v1 Node  ]"}, calls); diff != "" {
		t.Error(diff)
	}
}

func TestLookupErrorsComeBackWrapped(t *testing.T) {
	pool := newPool(t, Options{})
	request := notesRequest(`{{ lookup "v1" "Secret" "apps" "a" }}`)
	render := func(cause error) error {
		request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) { return nil, cause }
		_, err := pool.Render(t.Context(), request)
		if !errors.Is(err, cause) {
			t.Fatalf("got %v, want %v", err, cause)
		}
		return err
	}
	wantPermanent(t, render(fault.Permanent("Forbidden", "no rights")), "Forbidden", "v1 Secret apps/a")
	wantTransient(t, render(errors.New("connection reset")), ReasonLookupFailed)
}

func BenchmarkRender(b *testing.B) {
	benchmark(b, requestFor(fixture("shop.txtar")))
}

func BenchmarkCorpus(b *testing.B) {
	for _, archive := range corpus(b) {
		request := corpusRequest(archive)
		request.SkipCRDs = false
		b.Run(filepath.Base(archive), func(b *testing.B) { benchmark(b, request) })
	}
}

// benchmark reports the cost of a render in a child that has the chart cached.
func benchmark(b *testing.B, request Request) {
	pool := newPool(b, Options{Workers: 1})
	mustRender(b, pool, request)
	child := pool.idle[0].worker
	before := child.cpu + processorTime()
	for b.Loop() {
		mustRender(b, pool, request)
	}
	b.ReportMetric((child.cpu+processorTime()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(must(residentBytes(child.cmd.Process.Pid))>>20), "child-MiB")
}
