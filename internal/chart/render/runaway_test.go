//go:build !race

// The race detector multiplies a process's memory, and so changes which limit it meets first.

package render

import (
	"strings"
	"testing"

	"pawl.dev/pawl/internal/fault"
)

func TestRunawayChartsAreRefusedWithDefaultLimits(t *testing.T) {
	zeros := string(pack(files{"zeros": strings.Repeat("\x00", 60<<20)}).Data)
	deep := pack(nil)
	for range MaxArchiveDepth {
		deep = pack(files{"charts/a.tgz": string(deep.Data)})
	}
	for name, test := range map[string]struct {
		chart  files
		reason fault.Reason
		phrase string
	}{
		"tpl recursion": {
			files{
				"values.yaml": `a: "{{ tpl .Values.a . }}"`, "templates/a.yaml": "{{ tpl .Values.a . }}",
			}, ReasonLimitExceeded, "tpl",
		},
		"map in itself": {
			files{"templates/a.yaml": `{{ $a := dict }}{{ $_ := set $a "a" $a }}{{ $a }}`}, ReasonLimitExceeded, "recurses",
		},
		"huge until": {files{"templates/a.yaml": "{{ until 9000000000 }}"}, ReasonLimitExceeded, "512 MiB of memory"},
		"one allocation": {
			files{"templates/a.yaml": `{{ repeat 90000000000000 "x" }}`}, ReasonLimitExceeded, "512 MiB of memory",
		},
		"huge output":  {files{"templates/a.yaml": `{{ repeat 70000000 "#" }}`}, ReasonLimitExceeded, "more than 64 MiB"},
		"bomb":         {files{"zeros": strings.Repeat("\x00", MaxChartBytes)}, ReasonLimitExceeded, "decompress"},
		"nested bomb":  {files{"charts/a.tgz": zeros, "charts/b.tgz": zeros}, ReasonLimitExceeded, "decompress"},
		"deep nesting": {files{"charts/a.tgz": string(deep.Data)}, ReasonLimitExceeded, "nest"},
		"path":         {files{"../../a": "a"}, ReasonChartInvalid, "parent directory"},
		"Windows path": {files{`..\..\a`: "a"}, ReasonChartInvalid, "parent directory"},
		"nested path":  {files{"charts/a.tgz": string(pack(files{"../../a": "a"}).Data)}, ReasonChartInvalid, "parent directory"},
	} {
		t.Run(name, func(t *testing.T) {
			pool := newPool(t, Options{})
			request := requestFor(test.chart)
			_, err := pool.Render(t.Context(), request)
			wantPermanent(t, err, test.reason, test.phrase)
			wantRemembered(t, pool, request, err)
			warm(t, pool)
		})
	}
}
