package differential

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	h "pawl.dev/pawl/test/internal/harness"
)

const (
	// corpusVariable names a folder of public charts, laid out as docs/internals/testing.md says.
	corpusVariable = "PAWL_CHART_CORPUS"
	// ciVariable bounds how many of each chart's ci/ values are tried.
	ciVariable = "PAWL_CORPUS_CI"
)

func TestCorpus(t *testing.T) {
	folder := os.Getenv(corpusVariable)
	if folder == "" {
		t.Skipf("set %s to a folder of packaged charts to compare Helm and Pawl on them", corpusVariable)
	}
	ciLimit, err := strconv.ParseUint(cmp.Or(os.Getenv(ciVariable), "1"), 10, 16)
	if err != nil {
		t.Fatalf("%s must be a number of files: %v", ciVariable, err)
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.tgz"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s is %s, which holds no *.tgz", corpusVariable, folder)
	}
	for _, path := range paths {
		newest := loadChart(t, path)
		t.Run(newest.name, func(t *testing.T) {
			entry{h.New(t), newest, filepath.Join(folder, newest.name)}.check(t, int(ciLimit))
		})
	}
}

// entry is a chart of the corpus, with the folder of what else its stories need. Each file there is optional.
type entry struct {
	env    *h.Env
	newest chart
	folder string
}

func (c entry) check(t *testing.T, ciLimit int) {
	unmarked := []string{"*"}
	if len(c.glob("parallel")) > 0 {
		unmarked = strings.Fields(c.read("parallel"))
		t.Parallel()
	}
	if given := c.read("given.yaml"); given != "" {
		c.env.Kubectl(given, "create", "--filename=-")
		t.Cleanup(func() { c.env.Kubectl(given, "delete", "--filename=-") })
	}
	// The first story shows which of the chart's values are random, and spares the others a run of Helm.
	random := map[string]bool{}
	tell := func(name string, s story) {
		t.Run(name, func(t *testing.T) { newTrial(t, s, unmarked, random).check() })
	}

	base := c.read("values.yaml")
	change := cmp.Or(c.read("change.yaml"), `podAnnotations: {upgraded: "true"}`)
	installAndChange := func(values string) []act {
		return []act{deploys("install", c.newest, values), deploys(changeOfValues, c.newest, c.merge(values, change))}
	}
	older := c.glob("*.tgz")
	if len(older) == 0 {
		tell("values", story{acts: append(installAndChange(base), rollsBack, uninstalls), adopted: true})
	} else {
		tell("values", story{acts: append(installAndChange(base), uninstalls), adopted: true})
	}
	for _, path := range older {
		from := loadChart(t, path)
		tell("from-"+from.version, story{
			acts: []act{deploys("install", from, base), deploys("upgrade", c.newest, base), rollsBack, uninstalls},
		})
	}
	files := c.glob("ci/*.yaml")
	for _, path := range files[:min(len(files), ciLimit)] {
		name := filepath.Base(path)
		values := c.merge(c.read("ci/"+name), base)
		if values == c.merge("", base) {
			t.Logf("ci/%s adds nothing to values.yaml", name)
			continue
		}
		// Going back to the defaults removes fields and objects, which no other story is sure to do.
		tell("ci-"+strings.TrimSuffix(name, ".yaml"), story{adopted: true, acts: []act{
			deploys("install", c.newest, values), deploys("return to defaults", c.newest, base), uninstalls,
		}})
	}
}

func (c entry) read(name string) string {
	text, err := os.ReadFile(filepath.Join(c.folder, name))
	if !errors.Is(err, fs.ErrNotExist) {
		c.env.Must(err)
	}
	return string(text)
}

func (c entry) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(c.folder, pattern))
	c.env.Must(err)
	return paths
}

// merge joins values as two --values flags would.
func (c entry) merge(under, over string) string {
	parse := func(text string) map[string]any {
		values, err := loader.LoadValues(strings.NewReader(text))
		c.env.Must(err)
		return values
	}
	text, err := yaml.Marshal(loader.MergeMaps(parse(under), parse(over)))
	c.env.Must(err)
	return string(text)
}

func loadChart(t *testing.T, path string) chart {
	loaded, err := loader.Load(path)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return chart{loaded.Name(), loaded.Metadata.Version, path}
}
