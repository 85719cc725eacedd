package conformance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	suite "k8s.io/apiserver/pkg/storage/testing"
)

// A new release of the suite must not bring tests that go unnoticed.
func TestEveryUpstreamFunctionIsAccountedFor(t *testing.T) {
	run := map[string]bool{}
	for _, check := range allChecks() {
		run[check.upstream] = true
	}
	var runTests, others int
	for _, name := range upstreamTests(t) {
		_, excused := notApplicable()[name]
		switch {
		case excused && run[name]:
			t.Errorf("%s is run, yet listed as not applicable", name)
		case excused:
		case !run[name]:
			t.Errorf("%s is not run; add a check for it, or a reason to notApplicable", name)
		case strings.HasPrefix(name, "RunTest"):
			runTests++
		default:
			others++
		}
	}
	if runTests != 53 || others != 6 {
		t.Errorf("%d RunTest functions and %d others are run, want 53 and 6; "+
			"if the suite changed, update the numbers here and in the docs", runTests, others)
	}
}

// upstreamTests reads the names of the suite's Run functions, bar the benchmarks, from its source.
func upstreamTests(t *testing.T) []string {
	importPath := reflect.TypeFor[suite.PrefixTransformer]().PkgPath()
	list := exec.CommandContext(t.Context(), "go", "list", "-find", "-f", "{{.Dir}}", importPath)
	list.Stderr = t.Output()
	dir, err := list.Output()
	must(t, err)
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "*.go"))
	must(t, err)

	var names []string
	for _, file := range files {
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		must(t, err)
		for _, declaration := range source.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || function.Recv != nil {
				continue
			}
			if name := function.Name.Name; strings.HasPrefix(name, "Run") && !strings.HasPrefix(name, "RunBenchmark") {
				names = append(names, name)
			}
		}
	}
	return names
}
